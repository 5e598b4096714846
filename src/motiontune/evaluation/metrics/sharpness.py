"""Sharpness: the variance of the Laplacian."""

import cv2
import numpy as np

from motiontune.evaluation.metrics.interface import pixel_metric
from motiontune.video import Video


def sharpness(video: Video) -> float:
    """The mean over frames of Var(∇² grey), with the 4-neighbour kernel and levels of 0–255."""
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in video.frames)
    deviations = [cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1] for grey in greys]
    return float(np.mean(np.square(deviations)))


METRICS = [
    pixel_metric(
        "sharpness",
        sharpness,
        about="Variance of the Laplacian. Blur lowers it, and noise raises it.",
        better="higher",
        pairing="log_ratio",
        version=1,
        defined_on_blank=True,
    )
]
