"""Frozen encoders as readers, for the metrics on learned features."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from motiontune.evaluation.metrics.interface import FrameReader, Meter, Resources
from motiontune.files.cache import Arrays
from motiontune.geometry import evenly_spaced
from motiontune.video.display import Pixels
from motiontune.video.read import read_form

if TYPE_CHECKING:
    from motiontune.perception.encoders import Encoder

_FRAMES_AT_ONCE = 64


def encoder_reader(name: str) -> Callable[[Resources], FrameReader]:
    """A reader of `features`, by the class of this name in `perception.encoders`."""

    def start(resources: Resources) -> FrameReader:
        from motiontune.perception import encoders  # It imports torch.

        encoder: Encoder = getattr(encoders, name)(resources.weights, resources.device)
        if (count := encoder.frames) is None:
            lock = Lock()
            return FrameReader(encoder.key, lambda _: _EveryFrame(encoder, lock))
        return FrameReader(
            key=encoder.key,
            meter=lambda path: _SpacedFrames(encoder, path, count),
            finish=lambda clips: [{"features": features} for features in encoder(clips)],
            batch=encoder.batch,
        )

    return start


class _SpacedFrames(Meter):
    """The crops of `count` evenly spaced frames, for an encoder that takes them together."""

    def __init__(self, encoder: "Encoder", path: Path, count: int) -> None:
        self._encoder = encoder
        self._showings = Counter(evenly_spaced(read_form(path).frames, count))
        self._frames: list[Pixels] = []

    def wants(self, index: int) -> bool:
        return index in self._showings

    def add(self, frame: Pixels) -> None:
        self._frames.append(frame)

    def result(self) -> Pixels:
        return self._encoder.crop(np.repeat(self._frames, list(self._showings.values()), axis=0))


class _EveryFrame(Meter):
    """Each frame's own features, encoded a few frames at a time. Threads share `lock`."""

    def __init__(self, encoder: "Encoder", lock: Lock) -> None:
        self._encoder, self._lock = encoder, lock
        self._crops: list[Pixels] = []
        self._features: list[NDArray[np.float32]] = []

    def add(self, frame: Pixels) -> None:
        if len(self._crops) == _FRAMES_AT_ONCE:
            self._encode()
        self._crops.append(self._encoder.crop(frame[None]))

    def result(self) -> Arrays:
        self._encode()
        return {"features": np.concatenate(self._features)}

    def _encode(self) -> None:
        with self._lock:
            self._features += self._encoder(self._crops)
        self._crops = []


def stack(readings: Sequence[Arrays]) -> NDArray[np.float64]:
    """`(videos, width)`."""
    return np.array([reading["features"] for reading in readings], np.float64)
