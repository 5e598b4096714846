"""A video in miniature, by which its copies are recognised."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.video.display import Pixels

Sketches: TypeAlias = NDArray[np.uint8]
"""Whole frames in grey, each squeezed into a square: `(T, SIDE, SIDE)`."""

Fingerprint: TypeAlias = NDArray[np.uint8]
"""The mean sketch of each `1 / RATE` of a second: `(ticks, SIDE, SIDE)`."""

FINGERPRINT_VERSION = 1
"""Raised only if stored fingerprints can no longer be compared with new ones."""

SIDE = 16
RATE = 8


def sketch(thumbnail: Pixels) -> bytes:
    """One frame's part of `Sketches`."""
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()


def fingerprint(sketches: Sketches, times: NDArray[np.float64], fps: float) -> Fingerprint:
    """Average frames over ticks of one length, so that their own rate no longer matters."""
    if not len(times):
        return sketches
    ticks = max(1, round((times[-1] - times[0] + 1 / fps) * RATE))
    moments = times[0] + (np.arange(4 * ticks).reshape(ticks, 4) + 0.5) / (4 * RATE)
    shown = np.searchsorted(times, moments) - 1
    return (sketches[shown].sum(axis=1, dtype=np.uint16) // 4).astype(np.uint8)
