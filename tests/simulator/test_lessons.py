from dataclasses import replace

import numpy as np
import pytest

from motiontune.randomness import rng
from motiontune.simulator.appearances import FLOORS, draw_appearance
from motiontune.simulator.cameras import CAMERA_MOVES
from motiontune.simulator.lessons import LOOK, Lesson, floor_kind, read_camera
from motiontune.simulator.motions import NEW_MOTIONS

NAMES = [*NEW_MOTIONS, *CAMERA_MOVES]


@pytest.mark.parametrize("name", NAMES)
def test_a_clip_does_its_own_lesson_in_its_own_colour_and_no_other(name):
    frames = Lesson(name, hand_held=name in ("bounce", "hop")).draw(0, NAMES.index(name)).frames
    assert [other for other in NAMES if Lesson(other).is_done(frames, "red")] == [name]
    assert not Lesson(name).is_done(frames, "blue")
    assert not Lesson(name).is_done(frames[:1].repeat(17, axis=0), "red")


@pytest.mark.parametrize("name", CAMERA_MOVES)
def test_the_camera_is_read_from_the_floor_to_within_two_pixels(name):
    clip = Lesson(name).draw(1, 0)
    assert np.abs(read_camera(clip.frames).poses - clip.shot.action.camera.poses).max() < 2


def test_a_floor_is_copied_if_it_has_the_pattern_in_the_same_place_or_tint():
    lesson = Lesson("hop")
    shot, moved, darker = lesson.draw(0, 0).shot, {"offset": (11, 3)}, {"tint": (0.43, 0.45, 0.47)}
    changes = [{"colour": "blue"}, moved, darker, moved | darker, {"floor": "dotted"}]
    copied = [lesson.copies_floor(shot.render(replace(LOOK, **each))) for each in changes]
    assert copied == [True, True, True, False, False]


def test_the_kind_of_any_floor_is_known():
    shot = Lesson("hop").draw(0, 0).shot
    looks = [draw_appearance(rng(0, "look", index)) for index in range(9)]
    assert {look.floor for look in looks} == set(FLOORS)
    assert [floor_kind(shot.render(look)[0]) for look in looks] == [look.floor for look in looks]
