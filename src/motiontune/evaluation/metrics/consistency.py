"""Whether the content stays the same, by DINOv2."""

import numpy as np
from numpy.typing import NDArray

from motiontune.evaluation.metrics.features import encoder_reader
from motiontune.evaluation.metrics.interface import VideoMetric
from motiontune.files.cache import Arrays


def consistency(reading: Arrays) -> float | None:
    """The mean over t ≥ 1 of (cos⁺(f_t, f_{t−1}) + cos⁺(f_t, f_0)) / 2, with cos⁺ floored at 0.

    This is VBench's formula for subject consistency, on other features.
    """
    features: NDArray[np.float32] = reading["features"]
    if len(features) < 2:
        return None
    to_previous = (features[1:] * features[:-1]).sum(-1)
    to_first = features[1:] @ features[0]
    return float(np.maximum([to_previous, to_first], 0).mean())


METRICS = [
    VideoMetric(
        name="dinov2_consistency",
        about="Likeness of each frame to the previous and the first, by DINOv2.",
        family="dinov2",
        reader=encoder_reader("Dinov2"),
        value=consistency,
        better="higher",
    )
]
