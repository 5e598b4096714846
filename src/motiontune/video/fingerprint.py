"""A video in miniature, by which its copies are recognised."""

from functools import cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.video.display import Pixels

Floats: TypeAlias = NDArray[np.float32]

Sketches: TypeAlias = NDArray[np.uint8]
"""Frames in grey, without letterbox bars, each squeezed into a square: `(T, SIDE, SIDE)`."""

Fingerprint: TypeAlias = NDArray[np.uint8]
"""The mean sketch of each tick, which is `1 / RATE` of a second: `(ticks, SIDE, SIDE)`."""

FINGERPRINT_VERSION = 1
"""Increase this only if stored fingerprints can no longer be compared with new ones."""

SIDE = 16
RATE = 8
BLUR = 0.5
"""The blur of a sketch, in cells. Without it, a shift by half a cell would change too much."""

_SQUARE = (64, 64)
"""The size at which letterbox bars are looked for."""
_BATCH = 256
"""Frames whose bars are found together, so that a dark moment does not pass for a bar."""
_BLANK = 4
"""Levels out of 255 by which compression may leave a bar uneven."""


class Sketcher:
    """Takes a video's thumbnails one at a time."""

    def __init__(self) -> None:
        self._waiting: list[cv2.typing.MatLike] = []
        self._done = bytearray()

    def add(self, thumbnail: Pixels) -> None:
        if len(self._waiting) == _BATCH:
            self._draw()
        grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
        self._waiting.append(cv2.resize(grey, _SQUARE, interpolation=cv2.INTER_AREA))

    def finish(self) -> Sketches:
        self._draw()
        return np.frombuffer(self._done, np.uint8).reshape(-1, SIDE, SIDE)

    def _draw(self) -> None:
        frames = np.array(self._waiting)
        extremes = np.array([frames.min(axis=0), frames.max(axis=0)], np.float32)
        frames = frames[:, between_bars(extremes), between_bars(extremes.mT)]
        rows, columns = map(_shrinker, frames.shape[1:])
        self._done += (rows @ frames @ columns.T).round().astype(np.uint8).tobytes()
        self._waiting.clear()


def fingerprint(sketches: Sketches, times: NDArray[np.float64], fps: float) -> Fingerprint:
    """Average frames over ticks of one length, so that their own rate no longer matters."""
    if not len(times):
        return sketches
    ticks = max(1, round((times[-1] - times[0] + 1 / fps) * RATE))
    moments = times[0] + (np.arange(4 * ticks).reshape(ticks, 4) + 0.5) / (4 * RATE)
    shown = np.searchsorted(times, moments) - 1
    return (sketches[shown].sum(axis=1, dtype=np.uint16) // 4).astype(np.uint8)


def gaussian(places: NDArray[np.float64], length: int, blur: float) -> Floats:
    """The matrix that blurs a row of `length` values and samples it at `places` from its edge."""
    weights = np.exp(-0.5 * ((places[:, None] - np.arange(length) - 0.5) / blur) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def between_bars(extremes: Floats) -> slice:
    """The rows between two equal bars of one colour, given each pixel's least and greatest value.

    A letterbox bar ends in a straight edge, unlike a plain background. One bar may hold subtitles.
    """
    colour = extremes[0, 0, 0]
    filled = (np.abs(extremes - colour) > _BLANK).any(axis=0).mean(axis=1)
    emptier = np.minimum(filled, filled[::-1])
    bar = int(np.argmax(emptier > 0.25))
    is_edge = emptier[bar : bar + 3].max() > 0.8 * emptier.max()
    if 0 < bar < 0.4 * len(filled) and is_edge and filled[0] + filled[-1] < 0.1:
        return slice(bar + 1, -bar - 1)  # The first row is partly bar.
    return slice(None)


@cache
def _shrinker(pixels: int) -> Floats:
    step = pixels / SIDE
    return gaussian((np.arange(SIDE) + 0.5) * step, pixels, BLUR * step)
