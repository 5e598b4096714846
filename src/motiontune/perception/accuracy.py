"""How close tracks are to the truth: the metrics of TAP-Vid (Doersch et al., 2022)."""

import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.perception.tracks import Points

THRESHOLDS = np.array([1, 2, 4, 8, 16])
"""In pixels, once the video is scaled to 256 × 256."""


def tapvid_metrics(
    positions: Points,
    visible: NDArray[np.bool_],
    true_positions: Points,
    true_visible: NDArray[np.bool_],
    size: Size,
) -> dict[str, float]:
    """For positions `(T, N, 2)` and visibility `(T, N)` of points queried on the first frame.

    Returns:
        `position_accuracy`: the share of visible points that lie within a threshold, ⟨δ_avg.
        `occlusion_accuracy`: the share of points whose visibility is right.
        `average_jaccard`: TP / (TP + FP + FN), where a true positive is right in both ways.
        The first and the last are means over the thresholds. The query frame is left out.
    """
    offsets = (positions - true_positions)[1:] * 256 / np.array(size[::-1])
    claimed, seen = visible[1:], true_visible[1:]
    right = seen & (np.linalg.norm(offsets, axis=-1) < THRESHOLDS[:, None, None])
    hits, false_claims = (right & claimed).sum((1, 2)), (~right & claimed).sum((1, 2))
    return {
        "position_accuracy": float(right.sum((1, 2)).mean() / seen.sum()),
        "occlusion_accuracy": float((claimed == seen).mean()),
        "average_jaccard": float((hits / (seen.sum() + false_claims)).mean()),
    }
