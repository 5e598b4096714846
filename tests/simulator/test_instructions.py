import pytest

from motiontune.simulator.clips import caption, instruction
from motiontune.simulator.instructions import named_motion
from motiontune.simulator.motions import MOTIONS


def test_the_worlds_own_words_and_names_give_each_motion():
    for name in MOTIONS:
        for text in instruction(name), instruction(name, "red"), caption("blue", name), name:
            assert named_motion(text) == name, text


@pytest.mark.parametrize(
    ("text", "motion"),
    [
        ("Make the block slide LEFT!", "left"),
        ("push it up and to the left", "up-left"),
        ("move it left and down", "down-left"),
        ("send the cube to the top right corner", "up-right"),
        ("go southeast", "down-right"),
        ("keep it moving upwards", "up"),
        ("slide it from left to right", "right"),
        ("push it back to the left", "left"),
        ("go left instead of right", "left"),
        ("instead of sliding up, slide down", "down"),
        ("go up, not down", "up"),
        ("first left, then up", "left-then-up"),
        ("move right in an arc", "curve-right"),
        ("go right and then back", "out-and-back"),
        ("go round in circles", "circle"),
        ("stay still", "still"),
        ("don’t move", "still"),
        ("stop moving", "still"),
    ],
)
def test_a_motion_is_found_in_peoples_words(text, motion):
    assert named_motion(text) == motion


@pytest.mark.parametrize(
    "text",
    [
        *("", "make the block red", "pick up the cup", "slow down", "raise her left hand"),
        *("don't move left", "stop sliding left", "go left and right", "go left and come back"),
        *("up, then left, then down", "move it back", "nach links"),
    ],
)
def test_nothing_is_guessed(text):
    assert named_motion(text) is None
