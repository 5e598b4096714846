import numpy as np
import pytest

from motiontune.errors import InputError
from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker, tracker_key
from motiontune.perception.tracks import Tracks

each_tracker = pytest.mark.parametrize("name", ["klt", "dis"])


@each_tracker
@pytest.mark.parametrize(
    ("size", "velocity", "bound"),
    [((64, 64), (1.5, -0.75), 0.15), ((256, 384), (-5.25, 3), 0.25), ((720, 1280), (30, 12.5), 1)],
)
def test_a_known_shift_is_recovered_from_64_pixels_to_720p(sliding, name, size, velocity, bound):
    frames = sliding(size, velocity, count=3)
    points = (np.random.default_rng(0).uniform(0.3, 0.7, (40, 2)) * size[::-1]).astype(np.float32)
    tracks = load_tracker(name)(frames, points)
    error = np.linalg.norm(tracks.positions[-1] - points - np.multiply(velocity, 2), axis=-1)
    assert tracks.valid[-1].mean() > 0.9
    assert np.median(error) < bound


@each_tracker
def test_a_point_that_leaves_the_picture_is_lost(sliding, name):
    frames = sliding((64, 64), (2, 0), count=9)
    tracks = load_tracker(name)(frames, np.float32([[20, 30], [54, 30], [-5, 30]]))
    assert tracks.valid[0].tolist() == [True, True, False]
    assert tracks.valid[-1].tolist() == [True, False, False]


@each_tracker
def test_most_points_fail_the_backward_check_at_a_cut(sliding, name):
    frames = np.concatenate([sliding((64, 64), (0, 0), count=2, seed=seed) for seed in (0, 1)])
    tracks = load_tracker(name)(frames, find_corners(frames[0]))
    assert tracks.valid[1].all()
    assert tracks.valid[2].mean() < 0.5


@each_tracker
@pytest.mark.parametrize(("count", "points"), [(1, 3), (4, 0)])
def test_one_frame_or_no_points_give_empty_errors(sliding, name, count, points):
    tracks = load_tracker(name)(sliding((64, 64), (1, 0), count), np.full((points, 2), 9, "f4"))
    assert tracks.positions.shape == (count, points, 2)
    assert tracks.confidence.shape == (count, points)
    assert tracks.cycle_error.size == 0


@each_tracker
@pytest.mark.parametrize("size", [(8, 8), (8, 256), (257, 9), (33, 47)])
def test_any_shape_with_corners_can_be_tracked(name, size):
    frames = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8).repeat(2, axis=0)
    assert load_tracker(name)(frames, find_corners(frames[0])).valid[-1].mean() > 0.9


def test_klt_follows_a_texture_that_grey_would_hide(sliding):
    level = sliding((64, 64), (1, 0))[..., 0] / 255
    frames = np.stack([255 * level, 130 * (1 - level), 0 * level], -1).round().astype(np.uint8)
    tracks = load_tracker("klt")(frames, np.float32([[20, 20], [30, 40]]))
    assert tracks.valid.all()
    np.testing.assert_allclose(tracks.positions[-1], [[24, 20], [34, 40]], atol=0.1)


def test_confidence_follows_the_worst_round_trip_and_a_lost_point_stays_lost():
    error = np.float32([[0.5, 0.2, np.inf], [0.1, 3.0, 0.0], [1.0, 0.0, 0.0]])
    tracks = Tracks(np.ones((4, 3, 2), np.float32), error, (8, 8), tolerance=2.0)
    expected = [[1, 1, 1], [0.75, 0.9, 0], [0.75, 0, 0], [0.5, 0, 0]]
    np.testing.assert_allclose(tracks.confidence, expected)
    np.testing.assert_array_equal(tracks.valid, np.array(expected) > 0)


def test_a_misspelt_tracker_is_offered_the_nearest_name():
    for function in (load_tracker, tracker_key):
        with pytest.raises(InputError, match="Did you mean 'cotracker3'"):
            function("cotracker")
