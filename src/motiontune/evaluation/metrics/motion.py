"""Motion: how much the picture changes."""

import cv2
import numpy as np

from motiontune.evaluation.metrics.interface import FrameReader, Meter, VideoMetric
from motiontune.files.cache import Arrays
from motiontune.video.display import Pixels


class MotionMeter(Meter):
    """The mean of |x_{t+1} − x_t| over frames, pixels and colours, in levels of 0–255."""

    def __init__(self) -> None:
        self._previous: Pixels | None = None
        self._changes: list[float] = []

    def add(self, frame: Pixels) -> None:
        if self._previous is not None:
            self._changes.append(cv2.norm(self._previous, frame, cv2.NORM_L1) / frame.size)
        self._previous = frame

    def result(self) -> Arrays:
        return {"value": np.array(np.mean(self._changes) if self._changes else np.nan)}


METRICS = [
    VideoMetric(
        name="motion",
        about="Mean absolute change between adjacent frames. A frozen video scores 0.",
        reader=lambda _: FrameReader({"metric": "motion", "version": 1}, lambda _: MotionMeter()),
        value=lambda reading: reading["value"].item(),
        better=None,
        pairing="log_ratio",
        defined_on_blank=True,
    )
]
