"""How much of the picture wobbles, and how much of it moves. Both are ours.

A tracking metric averages over the strongest corners, so anything that adds easy corners improves
it. These two count area instead. Each cell of a fixed grid is followed from every frame to the one
before and the one after, which gives the step a that arrives and the step b that leaves:

    wobble       = mean of w · above(‖a‖ + ‖b‖ − ‖a + b‖, DETOUR)
    moving_share = mean of w · above(min(‖a‖, ‖b‖), STEP)

Here above(x, c) = x² / (x² + c²) goes from 0 to 1 around c, and w is near 0 for a cell that is too
flat to follow. Whatever stands still or moves smoothly adds nothing to `wobble`, so an overlay
lowers it only by what it hides. Hiding, freezing and slowing lower `moving_share` too.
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
DETOUR = 0.1
STEP = 1.5
TEXTURE = 0.01
"""A cell with this smaller eigenvalue of OpenCV's structure tensor has w = 1/4."""


class Wobble(Meter):
    def __init__(self) -> None:
        self._greys: deque[NDArray[np.uint8]] = deque(maxlen=3)
        self._shares: list[tuple[float, float]] = []

    def add(self, frame: Pixels) -> None:
        zoom = math.sqrt(AREA / math.prod(frame.shape[:2]))
        self._greys.append(_grey(frame, zoom))
        if len(self._greys) == 3 and min(self._greys[0].shape) >= CELL:
            # Enlarging a frame flattens its gradients, but makes it no harder to follow.
            self._shares.append(_shares(self._greys, TEXTURE / max(1, round(zoom)) ** 2))

    def result(self) -> Arrays:
        wobble, moving = np.mean(self._shares or [(np.nan, np.nan)], axis=0)
        return {"wobble": np.array(wobble), "moving": np.array(moving)}


def _grey(frame: Pixels, zoom: float) -> NDArray[np.uint8]:
    height, width = frame.shape[:2]
    size = math.ceil(width * zoom), math.ceil(height * zoom)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, size, interpolation=method))


def _shares(greys: Iterable[NDArray[np.uint8]], least_texture: float) -> tuple[float, float]:
    """The wobbling and the moving share of the middle one of three frames."""
    before, now, after = greys
    rows, columns = (np.arange(CELL // 2, side - CELL // 3, CELL) for side in now.shape)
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
    arrives, leaves, direct = np.linalg.norm([cells - came, went - cells, went - came], axis=-1)
    wobbling = _above(arrives + leaves - direct, DETOUR)
    moving = _above(np.minimum(arrives, leaves), STEP)
    return float(np.mean(weight * wobbling)), float(np.mean(weight * moving))


def _above(lengths: NDArray[np.float32], limit: float) -> NDArray[np.floating]:
    return lengths**2 / (lengths**2 + limit**2)


def _reader(_: Resources) -> FrameReader:
    return FrameReader({"metric": "wobble", "version": 2}, lambda _: Wobble())


METRICS = [
    VideoMetric(
        name="wobble",
        about="Share of the picture that jitters or warps. A frozen video scores 0.",
        reader=_reader,
        value=lambda reading: reading["wobble"].item(),
        better=None,
        pairing="log_ratio",
    ),
    VideoMetric(
        name="moving_share",
        about="Share of the picture that keeps moving from frame to frame.",
        reader=_reader,
        value=lambda reading: reading["moving"].item(),
        better=None,
        pairing="log_ratio",
    ),
]
