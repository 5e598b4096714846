"""Wobble and swerve, on a texture whose path is known."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from motiontune.evaluation.metrics.interface import Resources
from motiontune.evaluation.metrics.wobble import METRICS
from motiontune.simulator.clips import draw_clip

TEXTURE = 255 * np.random.default_rng(0).integers(2, size=(40, 60, 1), dtype=np.uint8).repeat(3, -1)


def shifted(places, zoom=1):
    """The texture at 192×288, times `zoom`, moved right by each of `places`."""
    large = cv2.resize(TEXTURE, (320 * zoom, 192 * zoom), interpolation=cv2.INTER_CUBIC)
    return np.stack([large[:, (16 - x) * zoom :][:, : 288 * zoom] for x in places])


def shares(frames):
    meter = METRICS[0].reader(Resources()).meter(Path())
    for frame in frames:
        meter.add(frame)
    return [metric.value(meter.result()) for metric in METRICS]


@pytest.mark.parametrize("zoom", [1, 3])
@pytest.mark.parametrize(
    ("places", "wobble", "swerve"),
    [([0, 0, 0], 0, 0), ([0, 3, 6], 0, 0), ([0, 3, 7], 0.95, 0), ([0, 0, 6], 1, 1)],
    ids=["still", "even", "uneven in one direction", "a repeated frame"],
)
def test_uneven_motion_wobbles_and_only_a_sharp_change_swerves(places, wobble, swerve, zoom):
    assert shares(shifted(places, zoom)) == pytest.approx([wobble, swerve], abs=0.05)


def test_a_fixed_overlay_takes_only_its_area_however_strong_its_corners():
    frames = shifted([0, 3, 0])
    whole = np.array(shares(frames))
    # The overlay hides two of the seven rows of cells.
    frames[:, :60] = (np.indices((60, 288, 1)) // 4).sum(0) % 2 * 255
    assert shares(frames) == pytest.approx(5 / 7 * whole, rel=0.05)


def test_the_simulators_small_pale_scenes_are_seen_to_shake():
    frame = draw_clip(0, 0).frames[0]
    assert shares([frame, frame, frame])[0] < 0.001
    assert shares([frame, np.roll(frame, 1, axis=1), frame])[0] > 0.1


def test_noise_on_a_flat_wall_does_not_wobble():
    wall = np.random.default_rng(0).normal(128, 1, (3, 192, 288, 3)).astype(np.uint8)
    assert shares(wall) == pytest.approx([0, 0], abs=0.003)


@pytest.mark.parametrize("shape", [(2, 64, 64, 3), (3, 2, 4000, 3)])
def test_two_frames_or_a_sliver_have_no_value(shape):
    assert np.isnan(shares(np.zeros(shape, np.uint8))).all()
