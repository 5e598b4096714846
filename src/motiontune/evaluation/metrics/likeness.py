"""Distance to the reference clips, on V-JEPA2's unit-length features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from motiontune.evaluation.metrics.features import encoder_reader, stack
from motiontune.evaluation.metrics.interface import ReferenceMetric, SetMetric
from motiontune.files.cache import Arrays


def nearest_distance(video: Arrays, reference: Sequence[Arrays]) -> float:
    """1 − the cosine to the nearest reference clip."""
    return float(_squared_distances(stack([video]), stack(reference)).min() / 2)


def mmd(videos: Sequence[Arrays], reference: Sequence[Arrays]) -> float | None:
    """The unbiased MMD² = E k(x, x′) + E k(y, y′) − 2 E k(x, y), which can fall below 0.

    k(x, y) = exp(−‖x − y‖² / h). The bandwidth h is the median squared distance between
    reference clips, so that every set scored against one reference meets the same kernel.
    """
    x, y = stack(videos), stack(reference)
    within_x, within_y = (_squared_distances(z, z)[np.triu_indices(len(z), 1)] for z in (x, y))
    apart = within_y[within_y > 1e-12]
    if not len(within_x) or not len(apart):
        return None
    xx, yy, xy = (
        np.exp(-distances / np.median(apart)).mean()
        for distances in (within_x, within_y, _squared_distances(x, y))
    )
    return float(xx + yy - 2 * xy)


def _squared_distances(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum((x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T, 0)


_reader = encoder_reader("Vjepa2")

METRICS = [
    ReferenceMetric(
        name="vjepa2_distance",
        about="Cosine distance to the nearest reference clip, by V-JEPA2.",
        family="vjepa2",
        reader=_reader,
        value=nearest_distance,
        better="lower",
    ),
    SetMetric(
        name="vjepa2_mmd",
        about="Squared maximum mean discrepancy from the reference clips, by V-JEPA2.",
        family="vjepa2",
        reader=_reader,
        value=mmd,
        better="lower",
    ),
    SetMetric(
        name="vjepa2_mmd_64",
        about="Squared maximum mean discrepancy from the reference clips, by V-JEPA2 at 64×64.",
        reader=encoder_reader("Vjepa2At64"),
        value=mmd,
        better="lower",
    ),
]
