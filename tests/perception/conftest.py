import cv2
import numpy as np
import pytest


@pytest.fixture
def sliding():
    """Makes frames of a smooth texture that moves by `velocity` pixels, (x, y), a frame."""

    def make(size, velocity, count=5, seed=0):
        height, width = size
        coarse = np.random.default_rng(seed).integers(0, 256, (32, 32 * width // height, 3))
        texture = cv2.resize(coarse.astype(np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC)
        shifts = (np.column_stack([np.eye(2), np.multiply(velocity, t)]) for t in range(count))
        return np.stack(
            [cv2.warpAffine(texture, s, size[::-1], borderMode=cv2.BORDER_WRAP) for s in shifts]
        )

    return make
