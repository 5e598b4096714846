"""Sharpness: the variance of the Laplacian."""

import cv2
import numpy as np

from motiontune.evaluation.metrics.interface import FrameReader, Meter, VideoMetric
from motiontune.files.cache import Arrays
from motiontune.video.display import Pixels


class Sharpness(Meter):
    """The mean over frames of Var(∇² grey), with the 4-neighbour kernel and levels of 0–255."""

    def __init__(self) -> None:
        self._deviations: list[float] = []

    def add(self, frame: Pixels) -> None:
        laplacian = cv2.Laplacian(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
        self._deviations.append(cv2.meanStdDev(laplacian)[1].item())

    def result(self) -> Arrays:
        return {"value": np.array(np.mean(np.square(self._deviations)))}


METRICS = [
    VideoMetric(
        name="sharpness",
        about="Variance of the Laplacian. Blur lowers it, and noise raises it.",
        reader=lambda _: FrameReader({"metric": "sharpness", "version": 1}, lambda _: Sharpness()),
        value=lambda reading: reading["value"].item(),
        better="higher",
        pairing="log_ratio",
        defined_on_blank=True,
    )
]
