import av
import cv2
import numpy as np
import pytest

from motiontune.data.dataset import plan_dataset
from motiontune.data.windows import WindowRequest
from motiontune.files.cache import Cache
from motiontune.geometry import Geometry
from motiontune.video import Video, write_video


@pytest.fixture
def add_clip(tmp_path):
    """Write a sliding texture to clips/NAME, with a cut between each two of its `shots`."""

    def add(name, shots=(9,), fps=16, size=(32, 32), caption="it slides", speed=1, seed=0):
        random, frames = np.random.default_rng(seed), []
        for count in shots:
            coarse = random.integers(0, 256, (4, 4 + count // 8, 3), np.uint8)
            texture = cv2.resize(coarse, (size[1] + count, size[0]))
            frames += [texture[:, t * speed : t * speed + size[1]] for t in range(count)]
        path = tmp_path / "clips" / name
        write_video(Video(np.stack(frames), fps), path)
        if caption is not None:
            path.with_suffix(".txt").write_text(caption)
        return path

    return add


@pytest.fixture
def opened(monkeypatch):
    """A list that grows by one whenever FFmpeg opens a file to read it."""
    files, open_file = [], av.open

    def counting(file, mode, **options):
        if mode == "r":
            files.append(file)
        return open_file(file, mode, **options)

    monkeypatch.setattr(av, "open", counting)
    return files


@pytest.fixture
def plan(tmp_path):
    def make(clips="clips", **changes):
        request = {"fps": 16, "max_frames": 81, "frames": None, "size": (32, 32)} | changes
        cache = Cache(tmp_path / "cache")
        return plan_dataset(tmp_path / clips, WindowRequest(Geometry(), **request), cache)

    return make
