"""How much of the picture changes its velocity at all, and how much does so sharply.

A tracking metric averages over the strongest corners, so anything that adds easy corners improves
it. These two, which are ours, count area instead. Each cell of a fixed grid is followed from every
frame to the one before and the one after. Its acceleration x is the length of the difference
between the step that arrives and the step that leaves:

    wobble = mean of w · x² / (x² + SLIGHT²)
    swerve = mean of w · [x > SHARP]

The weight w is near 0 for a cell that is too flat to follow. Whatever stands still or moves evenly
adds to neither, so an overlay lowers them only by what it hides. Slight jitter and warping add to
`wobble` alone, while `swerve` comes from the action, such as a waving hand.
"""

import math
from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.evaluation.metrics.interface import FrameReader, Meter, Resources, VideoMetric
from motiontune.files.cache import Arrays
from motiontune.video.display import Pixels

AREA = 192 * 288
"""Frames are resized to this many pixels, in which the next three are given."""
CELL = 24
SLIGHT = 0.2
SHARP = 2
TEXTURE = 0.01
"""A cell with this smaller eigenvalue of OpenCV's structure tensor has w = 1/4."""


class Wobble(Meter):
    def __init__(self) -> None:
        self._greys: deque[NDArray[np.uint8]] = deque(maxlen=3)
        self._shares: list[tuple[float, float]] = []

    def add(self, frame: Pixels) -> None:
        zoom = math.sqrt(AREA / math.prod(frame.shape[:2]))
        self._greys.append(_grey(frame, zoom))
        if len(self._greys) == 3 and min(self._greys[0].shape) >= 2 * CELL:
            # Enlarging a frame flattens its gradients, but makes it no harder to follow.
            self._shares.append(_shares(self._greys, TEXTURE / max(1, round(zoom)) ** 2))

    def result(self) -> Arrays:
        wobble, swerve = np.mean(self._shares or [(np.nan, np.nan)], axis=0)
        return {"wobble": np.array(wobble), "swerve": np.array(swerve)}


def _grey(frame: Pixels, zoom: float) -> NDArray[np.uint8]:
    height, width = frame.shape[:2]
    size = math.ceil(width * zoom), math.ceil(height * zoom)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, size, interpolation=method))


def _shares(greys: Iterable[NDArray[np.uint8]], least_texture: float) -> tuple[float, float]:
    """The wobbling and the swerving share of the middle one of three frames."""
    before, now, after = greys
    # A cell at the very edge would leave the picture when the camera pans, and seem to wobble.
    rows, columns = (np.arange(CELL, side - CELL + 1, CELL) for side in now.shape)
    cells = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2).astype(np.float32)
    (came, found_before, texture), (went, found_after, _) = (
        cv2.calcOpticalFlowPyrLK(
            now,
            other,
            cells,
            None,
            winSize=(CELL - 1, CELL - 1),
            maxLevel=2,
            flags=cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
        )
        for other in (before, after)
    )
    weight = (found_before * found_after * (texture / (texture + least_texture)) ** 2).ravel()
    acceleration = np.linalg.norm(came - 2 * cells + went, axis=-1)
    wobbling = acceleration**2 / (acceleration**2 + SLIGHT**2)
    return float(np.mean(weight * wobbling)), float(np.mean(weight * (acceleration > SHARP)))


def _reader(_: Resources) -> FrameReader:
    return FrameReader({"metric": "wobble", "version": 4}, lambda _: Wobble())


METRICS = [
    VideoMetric(
        name="wobble",
        about="Share of the picture whose motion is uneven. A frozen video scores 0.",
        reader=_reader,
        value=lambda reading: reading["wobble"].item(),
        better=None,
        pairing="log_ratio",
    ),
    VideoMetric(
        name="swerve",
        about="Share of the picture that starts, stops or turns sharply.",
        reader=_reader,
        value=lambda reading: reading["swerve"].item(),
        better=None,
        pairing="log_ratio",
    ),
]
