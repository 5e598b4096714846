import cv2
import numpy as np
import pytest
from scipy import ndimage

from motiontune.evaluation.metrics.motion import MotionMeter
from motiontune.evaluation.metrics.sharpness import Sharpness
from motiontune.evaluation.metrics.tracking import summarise
from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker
from motiontune.perception.tracks import Tracks
from motiontune.simulator.clips import draw_clip

NOISE = np.random.default_rng(0).integers(0, 256, (4, 20, 30, 3), np.uint8)


def measured(meter, frames):
    for frame in frames:
        meter.add(frame)
    return meter.result()["value"]


def test_sharpness_is_the_variance_of_scipys_laplacian():
    greys = NOISE @ [0.299, 0.587, 0.114]
    expected = np.mean([ndimage.laplace(grey, mode="mirror").var() for grey in greys])
    assert measured(Sharpness(), NOISE) == pytest.approx(expected, rel=1e-3)


def test_motion_is_the_mean_absolute_change_without_wrapping_round():
    assert measured(MotionMeter(), NOISE) == pytest.approx(
        np.abs(np.diff(NOISE / 1, axis=0)).mean()
    )
    assert measured(MotionMeter(), NOISE[:1].repeat(3, axis=0)) == 0
    assert np.isnan(measured(MotionMeter(), NOISE[:1]))


def test_the_trip_that_loses_a_point_counts_but_leaving_the_picture_does_not():
    positions = np.ones((3, 3, 2), np.float32)
    positions[2, 2] = 99
    error = np.float32([[0.1, 50, 0.3], [0.8, 0, 9]])
    values = summarise(Tracks(positions, error, (8, 8), tolerance=2.0))
    assert values["cycle_error"] == pytest.approx((0.1 + 2 + 0.3 + 0.8) / 4)
    assert values["cycle_delta"] == pytest.approx(2 / 4)
    assert values["survival"] == pytest.approx(1 / 3)


def test_travel_is_the_mean_distance_from_the_start_while_a_point_is_followed():
    positions = np.float32([[[0, 0], [1, 1]], [[3, 4], [1, 2]], [[0, 0], [7, 7]]])
    values = summarise(Tracks(positions, np.float32([[0, 0], [0, 9]]), (8, 8), tolerance=2.0))
    assert values["travel"] == pytest.approx((5 + 0 + 1) / 3)


def test_klt_metrics_equal_a_plain_loop_over_points():
    frames = draw_clip(3, 0, extras=("pusher", "bar"), size=(192, 192)).frames[:9]
    corners = find_corners(frames[0])[:25]

    def step(a, b, point):
        end, found, _ = cv2.calcOpticalFlowPyrLK(a, b, point[None], None, winSize=(15, 15))
        return end[0], found.item()

    errors, survivors = [], 0
    for point in corners:
        for t in range(len(frames) - 1):
            there, found = step(frames[t], frames[t + 1], point)
            back, found_back = step(frames[t + 1], frames[t], there)
            if not (there.min() >= -0.5 and there.max() < 191.5):
                break
            errors.append(min(np.hypot(*(back - point)), 1) if found and found_back else 1)
            if errors[-1] == 1:
                break
            point = there
        else:
            survivors += 1

    values = summarise(load_tracker("klt")(frames, corners))
    assert 0 < survivors < len(corners)
    assert values["survival"] == pytest.approx(survivors / len(corners))
    assert values["cycle_error"] == pytest.approx(np.mean(errors), rel=1e-2)


@pytest.mark.parametrize("tracker", ["klt", "dis"])
@pytest.mark.parametrize("cells", [pytest.param(1, id="jitter"), pytest.param(6, id="warp")])
@pytest.mark.parametrize("index", range(2))
def test_jitter_and_warping_raise_the_cycle_error(tracker, cells, index):
    frames = draw_clip(4, index).frames[:9]
    grid = np.dstack(np.meshgrid(*[np.arange(64, dtype=np.float32)] * 2))
    fields = np.random.default_rng(index).normal(0, 1, (9, cells, cells, 2)).astype(np.float32)
    maps = [grid + cv2.resize(field, (64, 64)) for field in fields]
    disturbed = np.stack(
        [
            cv2.remap(frame, where, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
            for frame, where in zip(frames, maps, strict=True)
        ]
    )
    before, after = (
        summarise(load_tracker(tracker)(x, find_corners(x[0]))) for x in (frames, disturbed)
    )
    assert after["cycle_error"] > before["cycle_error"]
