"""What a tracker returns, and the forward–backward check that every tracker shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.video.display import Pixels

Points: TypeAlias = NDArray[np.float32]
"""`(..., 2)` as `(x, y)` in pixels. The centre of the top left pixel is `(0, 0)`."""


@dataclass(frozen=True)
class Tracks:
    """N points, followed from the first of T frames."""

    positions: Points
    """`(T, N, 2)`. Meaningful only where `valid`."""
    cycle_error: NDArray[np.float32]
    """`(T − 1, N)`: ‖p − back(forward(p))‖ in pixels, infinite where the tracker has no answer."""
    size: Size
    tolerance: float
    """The cycle error, in pixels, at which a point is lost."""

    @property
    def in_picture(self) -> NDArray[np.bool_]:
        """`(T, N)`."""
        return inside(self.positions, self.size)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """`(T, N)`: whether a point has so far passed every check and stayed in the picture."""
        passes = self.in_picture
        passes[1:] &= self.cycle_error < self.tolerance
        return np.logical_and.accumulate(passes)

    @property
    def confidence(self) -> NDArray[np.float32]:
        """`(T, N)`: 1 − (the worst cycle error so far) / tolerance, and 0 once lost."""
        worst = np.zeros(self.valid.shape, np.float32)
        worst[1:] = np.maximum.accumulate(self.cycle_error)
        return np.where(self.valid, 1 - worst / self.tolerance, 0).astype(np.float32)


class Tracker(Protocol):
    def __call__(self, frames: Pixels, points: Points, /) -> Tracks:
        """Follow `points`, `(N, 2)` on the first frame, to the last."""


def inside(points: Points, size: Size) -> NDArray[np.bool_]:
    height, width = size
    return np.all((points >= -0.5) & (points < (width - 0.5, height - 0.5)), axis=-1)


def rescale(points: Points, factor: float) -> Points:
    """Where `points` lie once the image is enlarged by `factor`, its edges staying its edges."""
    return ((points + 0.5) * factor - 0.5).astype(np.float32)
