import numpy as np
import pytest

from motiontune.simulator.motions import (
    FRAMES,
    HELD_OUT,
    MOTIONS,
    REACH,
    TRAINED,
    draw_path,
    recognise,
)

NAMED = [name for name in MOTIONS if name != "wander"]
TIME = np.linspace(0, 1, FRAMES)


def paths(name, count=20):
    random = np.random.default_rng(0)
    return [draw_path(name, random) for _ in range(count)]


def ring(turns, radius=10):
    return radius * np.stack(
        [np.cos(2 * np.pi * turns * TIME), np.sin(2 * np.pi * turns * TIME)], 1
    )


@pytest.mark.parametrize("name", NAMED)
def test_a_motion_stays_in_view_and_is_recognised_despite_jitter(name):
    random = np.random.default_rng(1)
    for path in paths(name):
        assert np.abs(path).max() <= REACH
        assert recognise(path + random.normal(0, 0.25, path.shape)) == name


@pytest.mark.parametrize(
    ("name", "x", "y"), [("right", 1, 0), ("up", 0, -1), ("down-left", -1, 1), ("curve-up", 0, -1)]
)
def test_directions_are_those_of_the_picture(name, x, y):
    for path in paths(name):
        travel = path[-1] - path[0]
        assert travel @ [x, y] / np.linalg.norm(travel) / np.hypot(x, y) > 0.99


def test_no_training_path_is_a_held_out_motion():
    seen = {recognise(path) for name in TRAINED for path in paths(name, 10)}
    seen |= {recognise(path) for path in paths("wander", 200)}
    assert not seen & set(HELD_OUT)


def test_a_circle_must_be_whole_clockwise_and_large_enough():
    assert recognise(ring(1)) == "circle"
    for path in ring(-1), ring(0.5), ring(0.75), ring(2), ring(1, radius=4), ring(1) * [1, 0.2]:
        assert recognise(path) != "circle"


def test_out_and_back_must_come_back():
    def path(back):
        return np.outer(np.interp(TIME, [0, 0.5, 1], [0, 24, 24 - back]), [1, 0])

    assert recognise(path(24)) == "out-and-back"
    assert recognise(path(10)) != "out-and-back"
    assert recognise(path(0)) == "right"
    assert recognise(-path(24)) != "out-and-back"


def test_a_short_or_slanted_slide_does_not_count():
    assert recognise(np.outer(TIME, [8, 0])) is None
    assert recognise(np.outer(TIME, [24, 11])) != "right"
