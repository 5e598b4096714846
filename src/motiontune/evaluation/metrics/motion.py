"""Motion: how much the picture changes."""

from itertools import pairwise

import cv2
import numpy as np

from motiontune.evaluation.metrics.interface import pixel_metric
from motiontune.video import Video


def motion(video: Video) -> float | None:
    """The mean of |x_{t+1} − x_t| over frames, pixels and colours, in levels of 0–255."""
    changes = [cv2.norm(a, b, cv2.NORM_L1) / a.size for a, b in pairwise(video.frames)]
    return float(np.mean(changes)) if changes else None


METRICS = [
    pixel_metric(
        "motion",
        motion,
        about="Mean absolute change between adjacent frames. A frozen video scores 0.",
        better=None,
        pairing="log_ratio",
        version=1,
        defined_on_blank=True,
    )
]
