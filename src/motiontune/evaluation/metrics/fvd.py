"""Fréchet video distance on the 400 logits of I3D, and its floor: the FVD between real clips.

FVD is biased upwards when there are few videos. So `fvd_matched` and `fvd_floor` use the same
number of videos, which is at most half of the reference clips.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from motiontune.evaluation.metrics.features import encoder_reader, stack
from motiontune.evaluation.metrics.interface import SetMetric
from motiontune.files.cache import Arrays
from motiontune.randomness import rng

DRAWS = 20


def frechet_distance(x: NDArray[np.float64], y: NDArray[np.float64]) -> float | None:
    """‖μ_x − μ_y‖² + tr(Σ_x + Σ_y − 2 (Σ_x Σ_y)^½), for samples `(n, d)` and `(m, d)`.

    With Σ_x = AᵀA and Σ_y = BᵀB, the trace of the root is the sum of the singular values of ABᵀ.
    Unlike a matrix root, that stays exact with fewer samples than dimensions.
    """
    if min(len(x), len(y)) < 2:
        return None
    a, b = ((z - z.mean(0)) / np.sqrt(len(z) - 1) for z in (x, y))
    a, b = np.linalg.qr(a).R, np.linalg.qr(b).R  # The same Σ, in at most d rows.
    spread = (a**2).sum() + (b**2).sum() - 2 * np.linalg.svdvals(a @ b.T).sum()
    return max(0.0, float(((x.mean(0) - y.mean(0)) ** 2).sum() + spread))


def _matched(videos: Sequence[Arrays], reference: Sequence[Arrays], floor: bool) -> float | None:
    """The mean distance from random reference clips to as many videos, or other clips."""
    size = min(len(videos), len(reference) // 2)
    if size < 2:
        return None
    # The features are sorted, so that the order of the files does not change the draws.
    made, real = (x[np.lexsort(x.T)] for x in (stack(videos), stack(reference)))
    distances = []
    for draw in range(DRAWS):
        clips = rng(0, "fvd reference", draw).permutation(real)
        others = clips[size:] if floor else rng(0, "fvd videos", draw).permutation(made)
        distances.append(frechet_distance(others[:size], clips[:size]))
    return float(np.mean(np.array(distances, float)))


_metric = partial(SetMetric, family="fvd", reader=encoder_reader("I3d"))

METRICS = [
    _metric(
        name="fvd",
        about="Fréchet distance to the reference clips, on I3D's logits.",
        value=lambda videos, reference: frechet_distance(stack(videos), stack(reference)),
        better="lower",
    ),
    _metric(
        name="fvd_matched",
        about="FVD at the sample size of its floor.",
        value=partial(_matched, floor=False),
        better="lower",
    ),
    _metric(
        name="fvd_floor",
        about="FVD of reference clips against other reference clips.",
        value=partial(_matched, floor=True),
        better=None,
    ),
]
