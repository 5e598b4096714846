import cv2
import numpy as np
import pytest

from motiontune.simulator.actions import EXTRAS
from motiontune.simulator.clips import draw_clip
from motiontune.simulator.measures import does, read_block
from motiontune.simulator.motions import MOTIONS, STRAIGHT


@pytest.fixture(scope="module")
def clip():
    return draw_clip(0, 0, ["right"], extras=())


@pytest.mark.parametrize("index", range(len(MOTIONS)), ids=list(MOTIONS))
def test_true_clips_are_read_correctly(index):
    clip = draw_clip(11, index, list(MOTIONS), extras=())
    reading = read_block(clip.frames)
    assert reading.colour == clip.appearance.colour
    assert reading.motion == (None if clip.motion == "wander" else clip.motion)
    assert reading.solidity > 0.85
    np.testing.assert_allclose(reading.path, clip.shot.centres(), atol=1)


def test_clutter_and_a_moving_camera_do_not_mislead():
    for index, name in enumerate(STRAIGHT):
        assert does(draw_clip(12, index, STRAIGHT, extras=EXTRAS).frames, name)
    assert does(draw_clip(12, 0, ["still"], extras=["pan"]).frames, "still")


def test_other_sizes_are_read_in_proportion():
    assert does(draw_clip(0, 0, ["circle"], size=(96, 128)).frames, "circle")


def test_a_reversed_or_turned_video_is_another_motion(clip):
    assert does(clip.frames[::-1], "left")
    assert does(clip.frames.swapaxes(1, 2), "down")


def test_shuffled_frames_and_jumps_are_no_motion(clip):
    assert read_block(np.random.default_rng(0).permutation(clip.frames)).motion is None
    assert read_block(clip.frames[[0] * 8 + [16] * 9]).motion is None


def test_a_block_that_vanishes_does_no_motion(clip):
    frames = clip.frames.copy()
    frames[8] = frames[8, ..., :1]
    assert read_block(frames).motion is None


def test_a_block_that_changes_colour_has_none(clip):
    frames = clip.frames.copy()
    frames[12:] = np.roll(frames[12:], 1, axis=-1)
    assert read_block(frames).colour is None


def test_a_smeared_or_doubled_block_is_not_solid(clip):
    smeared = np.stack([cv2.blur(frame, (21, 1)) for frame in clip.frames])
    doubled = np.maximum(clip.frames, np.roll(clip.frames, 24, axis=1))
    assert read_block(smeared).solidity < 0.8
    assert read_block(doubled).solidity < 0.2


@pytest.mark.parametrize("frames", [1, 17])
@pytest.mark.parametrize("top", [1, 256], ids=["black", "noise"])
def test_a_video_without_a_block_reads_as_nothing(frames, top):
    reading = read_block(
        np.random.default_rng(0).integers(top, size=(frames, 64, 64, 3), dtype="u1")
    )
    assert (reading.colour, reading.motion, reading.solidity) == (None, None, 0)
