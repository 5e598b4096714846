import json
import subprocess
import sys

import numpy as np
import pytest

from motiontune import InputError, Video, score, write_video
from motiontune.simulator.clips import draw_clip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_video(Video(draw_clip(0, 0).frames[:5], 8), folder / "sub" / "clip.mp4")
    write_video(Video(np.zeros((5, 64, 64, 3), np.uint8), 8), folder / "blank.mp4")
    (folder / "broken.mp4").write_text("not a video")
    return folder


def test_the_command_prints_json_with_nulls_and_never_imports_torch(folder):
    command = [sys.executable, "-X", "importtime", "-m", "motiontune", "score", folder, "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    document = json.loads(finished.stdout)
    blank, clip = document["videos"]
    assert (blank["path"], blank["klt_cycle_error"]) == (str(folder / "blank.mp4"), None)
    for name in ("klt_cycle_error", "klt_survival", "dis_cycle_error", "sharpness", "motion"):
        assert clip[name] > 0
    assert document["means"]["klt_survival"] == clip["klt_survival"]
    assert document["undefined"]["klt_survival"] == 1
    assert " torch\n" not in finished.stderr


def test_the_summary_has_a_row_for_each_video_and_marks_what_is_undefined(folder):
    lines = str(score(folder, metrics="klt_survival,motion")).splitlines()
    assert lines[0].split() == ["klt", "motion"]
    assert lines[2].split() == ["-", "0", str(folder / "blank.mp4")]
    assert lines[4].endswith("mean of 2")
    assert "undefined" in lines[-1]


def test_a_broken_file_is_skipped_in_a_folder_but_an_error_when_named(folder, capsys):
    assert list(score(folder).skipped) == [str(folder / "broken.mp4")]
    assert "broken.mp4" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"broken\.mp4"):
        score(folder / "blank.mp4", folder / "broken.mp4")


def test_a_broken_file_named_from_the_home_folder_is_an_error_too(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    with pytest.raises(InputError, match=r"broken\.mp4"):
        score("~/blank.mp4", "~/broken.mp4")


def test_having_nothing_to_score_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Name a video"):
        score()
    with pytest.raises(InputError, match="no file or folder"):
        score(tmp_path / "missing")
    with pytest.raises(InputError, match="no video in"):
        score(tmp_path)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(InputError, match=r"empty\.mp4"):
        score(tmp_path)
