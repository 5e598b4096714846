import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from motiontune.perception.corners import find_corners


def test_a_rectangle_has_its_four_corners_as_x_and_y():
    image = np.zeros((64, 96, 3), np.uint8)
    image[10:30, 40:80] = 200
    assert sorted(find_corners(image).tolist()) == [[40, 10], [40, 29], [79, 10], [79, 29]]


def test_faint_noise_on_a_blank_image_makes_no_corners():
    image = np.random.default_rng(0).integers(127, 130, (64, 64, 3), np.uint8)
    assert find_corners(image).shape == (0, 2)


@pytest.mark.parametrize("size", [(1, 1), (4, 4000), (4000, 16)])
def test_a_sliver_has_no_corners(size):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert find_corners(image).shape == (0, 2)


def test_corners_keep_to_their_number_and_spacing(sliding):
    corners = find_corners(sliding((128, 128), (0, 0))[0], most=30, spacing=10)
    assert len(corners) == 30
    assert pdist(corners).min() >= 10


def test_corners_come_in_order_of_the_structure_tensors_smaller_eigenvalue(sliding):
    grey = sliding((96, 96), (0, 0))[0, ..., 0]
    slopes = np.stack([ndimage.sobel(grey / 1, axis, mode="mirror") for axis in (0, 1)], -1)
    products = slopes[..., None] * slopes[..., None, :]
    tensors = ndimage.uniform_filter(products, 3, mode="mirror", axes=(0, 1))
    x, y = find_corners(np.dstack([grey] * 3), most=40).astype(int).T
    strengths = np.linalg.eigvalsh(tensors)[y, x, 0]
    assert len(strengths) == 40 and (np.diff(strengths) <= 0).all()
