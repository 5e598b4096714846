"""Scoring, pages and rating hold a few frames at a time, or refuse a video from its header."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

import motiontune
from motiontune.errors import InputError
from motiontune.evaluation.comparison.matching import MatchedVideo, comparable
from motiontune.evaluation.metrics import registry
from motiontune.evaluation.metrics.interface import FrameReader, Meter, pixel_metric
from motiontune.evaluation.scoring import score_files
from motiontune.pages.rating import write_side_by_side
from motiontune.pages.videos import embed_file
from motiontune.video import read_video
from motiontune.video.write import write_frames

FRAMES, SIDE = 120, 192


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    yield
    registry._registry.cache_clear()


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    coarse = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    picture = cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    write_frames((np.roll(picture, t % 2, axis=1) for t in range(FRAMES)), 30, path)
    return path


def score(path, folder):
    assert score_files([path]).videos[path]["klt_survival"] > 0.5


def embed(path, folder):
    assert embed_file(path).width == SIDE


def rate(path, folder):
    write_side_by_side([path, path], folder, "both.mp4")


def resize(path, folder):
    write_frames([np.zeros((SIDE, SIDE - 2, 3), np.uint8)] * FRAMES, 30, folder / "a.mp4")
    entries = [MatchedVideo("a", 0, "p", "", folder / "a.mp4"), MatchedVideo("b", 0, "p", "", path)]
    assert comparable(entries, folder, [])[1].path != path


@pytest.mark.parametrize("work", [score, embed, rate, resize])
def test_a_video_is_never_held_whole(long, tmp_path, work):
    tracemalloc.start()
    try:
        work(long, tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < FRAMES * SIDE * SIDE * 3 / 4


class Tenths(Meter):
    def __init__(self):
        self.frames = []

    def wants(self, index):
        return index % 10 == 0

    def add(self, frame):
        self.frames.append(frame)

    def result(self):
        return {"value": np.array(np.mean(self.frames))}


def register_tenths(meter, **options):
    reader = FrameReader(None, lambda _: meter, **options)
    registry.register(replace(registry.metrics()["motion"], name="tenths", reader=lambda _: reader))


@pytest.mark.parametrize("beside", [[], ["length"]])
def test_a_meter_gets_the_frames_it_wants_even_beside_a_whole_video_metric(long, beside):
    register_tenths(meter := Tenths())
    registry.register(pixel_metric("length", lambda v: len(v.frames), about="", better=None))
    values = score_files([long], [*beside, "tenths"]).videos[long]
    assert np.array_equal(meter.frames, read_video(long).frames[::10])
    assert values == {"tenths": np.mean(meter.frames), **dict.fromkeys(beside, FRAMES)}


def test_too_many_frames_for_a_metric_are_refused_before_any_is_measured(long):
    register_tenths(meter := Tenths(), most_frames=FRAMES - 1)
    with pytest.raises(InputError, match=r"long\.mp4 is over the limit of 119 frames"):
        score_files([long], ["tenths"])
    assert not meter.frames


def long_by_its_header(folder, frames):
    """Two frames of 1080p, so far apart that the header describes a long video."""
    path = folder / "a.mkv"
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=30, width=1920, height=1080)
        for time in (0, frames - 1):
            frame = av.VideoFrame.from_ndarray(np.zeros((1080, 1920, 3), np.uint8))
            frame.pts = time
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("command", ["score", "compare"])
def test_ten_minutes_of_1080p_are_refused_from_the_header(tmp_path, command):
    (tmp_path / "side").mkdir()
    side = long_by_its_header(tmp_path / "side", 18_000).parent
    with pytest.raises(InputError, match=r"a\.mkv is over the limit of 4,822 frames"):
        if command == "score":
            motiontune.score(side)
        else:
            motiontune.compare(side, side, out=tmp_path / "out")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.parametrize(("frames", "message"), [(18_000, "limit of 8 GiB"), (600, "4.3 GiB")])
def test_a_whole_video_metric_refuses_from_the_header_under_a_cap(tmp_path, frames, message):
    path = long_by_its_header(tmp_path, frames)
    program = f"""
import resource, psutil, motiontune
from motiontune.evaluation.metrics import interface, registry
registry.register(interface.pixel_metric("rate", lambda v: v.fps, about="", better=None))
cap = psutil.Process().memory_info().vms + 2**31
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
motiontune.score({str(path)!r}, metrics="rate")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "InputError" in (last := result.stderr.splitlines()[-1]) and message in last
