import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from motiontune import InputError, Video, check, write_video
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.dataset import plan_dataset
from motiontune.data.examples import Examples
from motiontune.data.windows import Window
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.simulator.clips import draw_clip
from motiontune.tracks.labels import track_labeller
from motiontune.training.runs.base_model import window_request

CAPTION = "<script>alert(1)</script> a block"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    videos = {f"toys/{index}": draw_clip(0, index).frames for index in range(3)}
    videos |= {
        "odd/flat": np.full((9, 64, 64, 3), 255, np.uint8),
        "odd/short": videos["toys/0"][:3],
    }
    for name, frames in videos.items():
        write_video(Video(frames, 8), folder / f"{name}.mp4")
        (folder / f"{name}.txt").write_text(CAPTION)
    write_video(Video(videos["toys/0"], 8), folder / "odd/mute.mp4")
    (folder / "odd/junk.mp4").write_bytes(b"junk")
    return folder


@pytest.fixture(scope="module")
def checked(clips, tmp_path_factory):
    return check(clips, out=tmp_path_factory.mktemp("out"))


def test_a_shared_caption_and_skipped_folders_are_named(tmp_path, capsys):
    for kind in ("run", "comparison"):
        with claim_folder(tmp_path / kind, kind):
            (tmp_path / kind / "mine.mp4").touch()
    for index in range(2):
        write_video(Video(draw_clip(0, index).frames, 8), tmp_path / f"{index}.mp4")
    (tmp_path / "default.txt").write_text("a block")
    check(tmp_path)
    said = capsys.readouterr().err
    assert "default.txt is the caption of 2 clips" in said and "neither clips nor" not in said
    assert "Passed over, as runs or comparisons: comparison/, run/." in said


def test_each_clip_has_its_verdict_and_each_domain_its_totals(checked):
    said = {clip.name: (clip.usable, " ".join(clip.remarks)) for clip in checked.clips}
    for name, usable, remark in [
        ("odd/flat.mp4", True, "Still"),
        ("odd/flat.mp4", True, "Few tracks"),
        ("odd/junk.mp4", False, "unreadable"),
        ("odd/mute.mp4", False, "No caption"),
        ("odd/short.mp4", False, "Too short"),
    ]:
        assert said[name][0] == usable and remark in said[name][1]
        assert remark in str(checked)
    assert said["toys/1.mp4"] == (True, "")
    totals = [(d.domain, d.found, d.usable, d.heldout, d.tracked) for d in checked.domains]
    assert totals == [("odd", 4, 1, 0, 0), ("toys", 3, 3, 1, 3)]


def test_the_page_draws_each_usable_clip_and_keeps_captions_as_text(checked):
    page = Path(checked.page).read_text()
    assert page.count('src="data:video/mp4') == 4
    assert CAPTION not in page and "&lt;script&gt;alert(1)" in page


def test_training_finds_the_tracks_that_check_made(checked, clips, monkeypatch):
    pretrained = open_pretrained("builtin")
    examples = Examples(None, Cache(), [track_labeller(pretrained.geometry, "klt")])
    monkeypatch.delattr(Window, "read")
    usable = plan_dataset(clips, window_request(pretrained), Cache()).usable
    assert [bool(examples.labels(c.windows[0])["valid"]) for c in usable] == [False] + [True] * 3


def test_the_command_lists_every_video_even_if_none_is_usable_and_loads_no_torch(clips):
    command = [sys.executable, "-X", "importtime", "-m", "motiontune", "check", clips]
    done = subprocess.run([*command, "--frames", "21", "--json"], capture_output=True, check=True)
    listed = json.loads(done.stdout)["clips"]
    assert len(listed) == 7 and not any(clip["usable"] for clip in listed)
    expected = {"caption": CAPTION, "domain": "toys", "width": 64, "height": 64, "frames": 17}
    assert listed[-1].items() >= (expected | {"path": str(clips / "toys/2.mp4"), "fps": 8}).items()
    assert "--frames 17" in listed[-1]["reason"]
    assert b" torch\n" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_name_that_is_not_text_is_still_a_clip(clips, tmp_path):
    for suffix in ("mp4", "txt"):
        name = os.fsdecode(b"caf\xe9." + suffix.encode())
        (tmp_path / name).write_bytes((clips / f"toys/0.{suffix}").read_bytes())
    assert rb"used      caf\udce9.mp4" in str(check(tmp_path)).encode()


def test_a_folder_that_is_not_ours_is_left_alone(clips):
    with pytest.raises(InputError, match="not a motiontune check"):
        check(clips, out=clips)
