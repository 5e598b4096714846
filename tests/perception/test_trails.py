import numpy as np

from motiontune.perception.trails import draw_tracks
from motiontune.video import Video


def test_a_tiny_video_is_enlarged_and_gains_coloured_trails_behind_what_moves():
    frames = np.zeros((9, 64, 64, 3), np.uint8)
    for t, frame in enumerate(frames):
        frame[20:32, 10 + 2 * t : 22 + 2 * t] = 200
    original = frames.copy()
    drawn = draw_tracks(Video(frames, 8))
    assert (drawn.frames.shape, drawn.fps) == ((9, 256, 256, 3), 8)
    np.testing.assert_array_equal(frames, original)

    y, x = np.nonzero(np.ptp(drawn.frames[-1], axis=-1) > 100)
    np.testing.assert_allclose(np.array([x.min(), x.max()]) / 4, [10, 38], atol=1.5)
    np.testing.assert_allclose(np.array([y.min(), y.max()]) / 4, [20, 32], atol=1.5)


def test_a_blank_picture_is_left_alone():
    frames = np.full((1, 256, 300, 3), 90, np.uint8)
    np.testing.assert_array_equal(draw_tracks(Video(frames, 8)).frames, frames)
