"""Shi–Tomasi corners."""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.perception.tracks import Points

QUALITY = 0.01
"""The least strength of a corner, as a share of the strongest in its image."""

NOISE_FLOOR = 5e-5
"""The least strength of a corner: above what noise of one grey level reaches."""


def find_corners(image: NDArray[np.uint8], most: int = 500, spacing: float | None = None) -> Points:
    """`(N, 2)`: the strongest corners of an RGB image, at least `spacing` pixels apart.

    A corner's strength is the smaller eigenvalue of the structure tensor around it. By default
    the spacing is 1/60 of the shorter side. A blank image has no corners, even with faint noise.
    Nor has a very thin image, in which no tracker could work.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if min(grey.shape) < max(8, max(grey.shape) / 32):
        return np.empty((0, 2), np.float32)
    spacing = spacing or max(2.0, min(grey.shape) / 60)
    strong = (cv2.cornerMinEigenVal(grey, blockSize=3) > NOISE_FLOOR).astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(grey, most, QUALITY, spacing, mask=strong, blockSize=3)
    return np.asarray([] if corners is None else corners, np.float32).reshape(-1, 2)
