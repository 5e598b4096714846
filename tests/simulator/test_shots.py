from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from motiontune.simulator.actions import Action
from motiontune.simulator.appearances import FLOORS, Appearance
from motiontune.simulator.shots import Shot, pixel_grid

RIGHT = Action("right", np.linspace([-14, 0], [14, 0], 17))
BUSY = replace(
    RIGHT, pusher=True, ball=np.array([8.0, 2]), bar=np.zeros(2), pan=np.array([5.0, -4])
)
RED = Appearance("red")


def test_the_block_is_drawn_where_it_is_steered():
    shot = Shot(RIGHT)
    np.testing.assert_allclose(shot.centres(), RIGHT.path + 31.5, atol=1e-3)
    red, green, _ = np.moveaxis(shot.render(RED).astype(int), -1, 0)
    for redness, centre in zip(red - green, shot.centres(), strict=True):
        moments = cv2.moments(redness.astype(np.float32))
        drawn = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        np.testing.assert_allclose(drawn, centre, atol=0.3)


@pytest.mark.parametrize("size", [(64, 64), (48, 80)])
@pytest.mark.parametrize("frame", [0, 9])
def test_a_visible_track_keeps_its_colour_and_a_hidden_one_does_not(size, frame):
    shot = Shot(BUSY, size)
    frames = shot.render(RED).astype(float)
    queries = pixel_grid(size, 2) + 0.2
    tracks, visible = shot.tracks(queries, frame)
    np.testing.assert_allclose(tracks[frame], queries, atol=1e-4)
    assert visible[frame].all()

    colours = np.stack(
        [
            [map_coordinates(plane, points.T[::-1], order=1, mode="nearest") for plane in image]
            for image, points in zip(np.moveaxis(frames, -1, 1), tracks, strict=True)
        ]
    )
    change = np.abs(colours - colours[frame]).max(1)
    inside = ((tracks >= -0.5) & (tracks <= np.array(size[::-1]) - 0.5)).all(-1)
    assert np.quantile(change[visible], 0.8) < 4
    assert np.median(change[inside & ~visible]) > 60
    assert (~inside).any() and not visible[~inside].any()


@pytest.mark.parametrize("floor", FLOORS)
def test_tracks_agree_with_opencv_under_a_moving_camera(floor):
    shot = Shot(replace(RIGHT, pan=np.array([12.0, 8])))
    before, after = shot.render(Appearance("yellow", floor))[:2, ..., 0].copy()
    points = np.float32([shot.centres()[0], [45, 12], [40, 50], [20, 10]])
    found = cv2.calcOpticalFlowPyrLK(before, after, points, None, winSize=(9, 9), maxLevel=0)[0]
    np.testing.assert_allclose(found, shot.tracks(points)[0][1], atol=0.2)


def test_the_bar_hides_the_block_as_it_passes():
    shot = Shot(replace(RIGHT, bar=np.zeros(2)))
    _, visible = shot.tracks(shot.centres()[0])
    assert np.flatnonzero(~visible).tolist() == [7, 8, 9]
    assert shot.mask()[8].sum() < 0.7 * shot.mask()[0].sum()


def test_the_pusher_moves_the_block_by_contact():
    shot = Shot(replace(RIGHT, pusher=True))
    gaps = np.linalg.norm(shot.centres() - shot.centres("pusher"), axis=1)
    np.testing.assert_allclose(gaps, 8 + 5, atol=0.6)
    assert shot.centres()[-1, 0] - shot.centres()[0, 0] == pytest.approx(28, abs=0.6)


def test_the_ball_rests_until_the_block_reaches_it():
    shot = Shot(replace(RIGHT, ball=np.array([13.0, 0])))
    travel = shot.centres("ball")[:, 0] - shot.centres("ball")[0, 0]
    np.testing.assert_allclose(travel, np.maximum(RIGHT.path[:, 0], 0), atol=1)


def test_masks_share_out_every_pixel():
    shot = Shot(BUSY)
    masks = [shot.mask(name) for name in ("floor", "block", "pusher", "ball", "bar")]
    assert all(mask.any() for mask in masks)
    assert (np.sum(masks, axis=0) == 1).all()
    assert not Shot(RIGHT).mask("ball").any()
