import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from motiontune.errors import InputError
from motiontune.evaluation.metrics import registry
from motiontune.evaluation.metrics.interface import Reader, VideoMetric, pixel_metric
from motiontune.evaluation.metrics.registry import metrics, register, select
from motiontune.evaluation.scoring import score_files
from motiontune.video import Video, write_video

LENGTH = pixel_metric("length", lambda video: len(video.frames), about="Frames.", better=None)


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    yield
    registry._registry.cache_clear()


@pytest.fixture
def measured():
    """The videos given to two cached metrics, `first` and `second`."""
    videos = []
    for name in ("first", "second"):
        register(pixel_metric(name, videos.append, about="", better=None, version=1))
    return videos


def write(path, count):
    frames = np.random.default_rng(count).integers(0, 256, (count, 16, 16, 3), np.uint8)
    write_video(Video(frames, 8), path)
    return path


def test_a_video_is_decoded_once_for_all_metrics_and_not_again_under_any_name(tmp_path, measured):
    original = write(tmp_path / "a.mp4", 2)
    twin = shutil.copy(original, tmp_path / "b.mp4")
    names = ["default", "first", "second"]
    first = score_files([original, twin], names)
    renamed = twin.rename(tmp_path / "c.mp4")
    again = score_files([renamed], names)
    assert again.videos[renamed] == first.videos[original] == first.videos[twin]
    assert len(measured) == 2 and measured[0] is measured[1]


def test_a_video_replaced_under_its_old_name_is_scored_again(tmp_path):
    before = score_files([write(tmp_path / "a.mp4", 2)], ["motion"])
    assert score_files([write(tmp_path / "a.mp4", 3)], ["motion"]).videos != before.videos


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_video_has_no_tracking_scores(tmp_path, level):
    write_video(Video(np.full((5, 64, 64, 3), level, np.uint8), 8), tmp_path / "a.mp4")
    (values,) = score_files([tmp_path / "a.mp4"]).videos.values()
    assert {k: v for k, v in values.items() if v is not None} == {"sharpness": 0, "motion": 0}


def test_a_single_frame_has_only_sharpness(tmp_path):
    (values,) = score_files([write(tmp_path / "a.mp4", 1)]).videos.values()
    assert [name for name, value in values.items() if value is not None] == ["sharpness"]


def test_readings_come_in_batches_and_return_to_their_videos(tmp_path):
    batches = []

    def finish(counts):
        batches.append(len(counts))
        return [{"count": np.array(count)} for count in counts]

    reader = Reader({"reader": "count"}, lambda video, _: len(video.frames), finish, batch=3)
    register(
        VideoMetric(
            name="count", about="", reader=lambda _: reader, value=lambda r: r["count"], better=None
        )
    )
    paths = [write(tmp_path / f"{count}.mp4", count) for count in range(7, 0, -1)]
    scores = score_files(paths, ["count"])
    assert [scores.videos[path]["count"] for path in paths] == [7, 6, 5, 4, 3, 2, 1]
    assert batches == [3, 3, 1]


def test_a_metric_without_a_version_is_never_answered_from_the_cache(tmp_path):
    answers = iter([1, 2])
    register(pixel_metric("next", lambda _: next(answers), about="", better=None))
    path = write(tmp_path / "a.mp4", 3)
    assert [score_files([path], ["next"]).videos[path]["next"] for _ in range(2)] == [1, 2]


def test_an_installed_package_adds_a_metric_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "extra_metric.py").write_text(
        "from motiontune.evaluation.metrics.interface import pixel_metric\n"
        "RATE = pixel_metric('rate', lambda video: video.fps, about='', better='higher')\n"
    )
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info" / "entry_points.txt").write_text(
        "[motiontune.metrics]\nrate = extra_metric:RATE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._registry.cache_clear()
    assert metrics()["rate"].better == "higher"


@pytest.mark.parametrize("name", ["motion", "klt", "path", "default", "=1+1"])
def test_a_taken_or_unsafe_metric_name_is_refused(name):
    with pytest.raises(InputError, match=re.escape(repr(name))):
        register(replace(LENGTH, name=name))


def test_metrics_are_chosen_by_name_or_family_each_once():
    names = [metric.name for metric in select(["motion,fvd", "klt_survival", "motion"])]
    assert names == ["motion", "fvd", "fvd_matched", "fvd_floor", "klt_survival"]
    with pytest.raises(InputError, match="Did you mean 'sharpness'"):
        select(["sharpnes"])
    with pytest.raises(InputError, match="No metric"):
        select([])


def test_a_distance_without_a_reference_is_refused_before_any_download(tmp_path):
    with pytest.raises(InputError, match="--reference"):
        score_files([write(tmp_path / "a.mp4", 2)], ["vjepa2"])


def test_an_unreadable_file_is_named_and_the_others_work_is_kept(tmp_path, measured):
    good, bad = write(tmp_path / "a.mp4", 2), tmp_path / "b.mp4"
    bad.write_text("not a video")
    with pytest.raises(InputError, match=r"b\.mp4"):
        score_files([bad, good], ["first"])
    assert len(measured) == 1
    score_files([good], ["first"])
    assert len(measured) == 1
