import cv2
import numpy as np
import pytest

from motiontune.data.camera.warping import steady
from motiontune.perception.camera.reading import read_camera

SIZE = (224, 160)
CORNERS = np.array([[[0, 0], [223, 0], [0, 159], [223, 159]]], float)


def texture(seed, size=(640, 320)):
    coarse = np.random.default_rng(seed).integers(40, 216, (size[1] // 6, size[0] // 6, 3))
    return cv2.resize(coarse.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)


def path(x=0, y=0, perspective=0, frames=9):
    return np.linspace(np.eye(3), [[1, 0, x], [0, 1, y], [perspective, 0, 1]], frames)


def film(scene, poses):
    views = poses @ [[1, 0, -80], [0, 1, -80], [0, 0, 1]]
    return np.stack([cv2.warpPerspective(scene, v, SIZE, flags=cv2.INTER_CUBIC) for v in views])


def worst_miss(found, poses):
    corners = [[cv2.perspectiveTransform(CORNERS, p) for p in each] for each in (found, poses)]
    return np.abs(np.subtract(*corners)).max()


def test_a_change_of_perspective_is_followed_through_noise_and_changing_exposure():
    poses = path(-12, 5, 2e-4)
    noise = np.random.default_rng(0).normal(0, 4, (9, *SIZE[::-1], 3))
    frames = film(texture(0), poses) * np.linspace(1, 0.6, 9)[:, None, None, None] + noise
    reading = read_camera(frames.clip(0, 255).astype(np.uint8))
    assert worst_miss(reading.poses, poses) < 0.5
    assert not reading.subject_acts


def test_a_pan_is_followed_after_the_whole_first_view_has_left():
    poses = path(-240, frames=33)
    assert worst_miss(read_camera(film(texture(0), poses)).poses, poses) < 1.5


def test_a_few_edges_of_a_room_outvote_a_large_patterned_subject():
    room = np.full((320, 640, 3), 170, np.uint8)
    for start, end in [((60, 100), (112, 215)), ((275, 105), (340, 200)), ((0, 226), (640, 320))]:
        cv2.rectangle(room, start, end, (90, 80, 70), -1)
    poses = path(6, -4)
    frames = film(room, poses)
    for t, frame in enumerate(frames):
        frame[20:140, 66 - 2 * t : 176 - 2 * t] = texture(1, (110, 120))
    reading = read_camera(frames)
    assert worst_miss(reading.poses, poses) < 1
    assert reading.subject_acts


@pytest.mark.parametrize(("across", "down", "acts"), [(-6, 0, False), (-3, 3, True)])
def test_a_near_object_that_moves_only_by_parallax_does_not_act(across, down, acts):
    frames = film(texture(0), path(-24))
    for t, frame in enumerate(frames):
        x, y = 130 + across * t, 50 + down * t
        frame[y : y + 48, x : x + 48] = texture(1, (48, 48))
    assert read_camera(frames).subject_acts == acts


@pytest.mark.parametrize("shape", [(5, 64, 64, 3), (2, 16, 16, 3), (5, 16, 1024, 3)])
def test_blank_and_noisy_frames_of_any_shape_give_no_path(shape):
    assert read_camera(np.zeros(shape, np.uint8)) is None
    assert read_camera(np.random.default_rng(0).integers(0, 256, shape, np.uint8)) is None


def test_steadying_gives_the_central_view_up_to_its_edges_under_any_exposure():
    poses, exposures = path(19, -11, 1e-4), np.linspace(1, 0.8, 9)[:, None, None, None]
    frames = film(texture(0), poses)
    tripod = frames[4] * exposures
    errors = np.abs(steady((frames * exposures).round().astype(np.uint8), poses) - tripod)
    assert errors.mean() < 1.5
    assert errors[:, :, [0, -1]].mean() < 4 and errors[:, [0, -1]].mean() < 4


def test_a_subject_that_crosses_the_border_leaves_no_ghost_in_the_fill():
    poses = path(24)
    frames = film(texture(0), poses)
    view = frames[4].copy()
    frames[4, 60:90, -30:] = 255
    assert np.abs(steady(frames, poses)[-1] - view.astype(int)).max() <= 2


def test_letterbox_bars_neither_hold_the_camera_still_nor_move_when_it_is_steadied():
    poses = path(4, 12)
    frames = film(texture(0), poses)
    frames[:, :30] = frames[:, -30:] = 0
    found = read_camera(frames).poses
    assert worst_miss(found, poses) < 0.5
    assert np.abs(steady(frames, found) - frames[4].astype(int)).mean(axis=(0, 2, 3)).max() < 8
