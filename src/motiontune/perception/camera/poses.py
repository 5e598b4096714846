"""A camera's poses, as homographies of points that are written x + iy."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.perception.tracks import Points

Poses: TypeAlias = NDArray[np.float64]
"""`(T, 3, 3)`: for each frame, the homography from the first frame's pixels (x, y, 1) to its."""
Pose: TypeAlias = NDArray[np.float64]
Places: TypeAlias = NDArray[np.complex128]


def as_places(points: Points) -> Places:
    return np.asarray(points @ [1, 1j], complex)


def transform(poses: Poses, places: Places) -> Places:
    """Where `(..., 3, 3)` homographies take the places `(..., N)`."""
    moved = poses @ np.stack([places.real, places.imag, np.ones(places.shape)], -2)
    return np.asarray((moved[..., 0, :] + 1j * moved[..., 1, :]) / moved[..., 2, :])


def side(size: Size) -> float:
    """The root of a picture's area, which is the unit of lengths that do not depend on its size."""
    return float(np.sqrt(size[0] * size[1]))


def corner_paths(poses: Poses, size: Size) -> Places:
    """`(..., 4)`: how far the poses move each corner of the picture, in pixels."""
    corners = np.array([0, 1, 0, 1]) * (size[1] - 1) + np.array([0, 0, 1j, 1j]) * (size[0] - 1)
    return np.asarray(transform(poses, corners) - corners)
