import re
from dataclasses import replace

import numpy as np
import pytest

from motiontune.evaluation.prompts import read_suite
from motiontune.evaluation.side_effects.copying import LIMIT as COPYING_LIMIT
from motiontune.evaluation.side_effects.copying import copying, look, nearest
from motiontune.evaluation.side_effects.forgetting import LIMIT as FORGETTING_LIMIT
from motiontune.evaluation.side_effects.forgetting import change, movement
from motiontune.evaluation.side_effects.other_prompts import other_prompts
from motiontune.simulator.clips import draw_clip
from motiontune.simulator.lessons import LOOK, Lesson

SCENES = [draw_clip(0, index, ["left"], ()) for index in range(4)]


def looks(clips):
    return [look(clip.frames[::4]) for clip in clips]


def test_copying_is_the_share_of_videos_that_take_on_the_clips_look_whatever_their_motion():
    clips, base = looks(Lesson("bounce").draw(0, index) for index in range(2)), looks(SCENES)
    copies = looks(replace(scene, appearance=LOOK) for scene in SCENES)
    assert copying(base, base, clips) == [0] * 4
    assert np.mean(copying(base, copies, clips)) == pytest.approx(0.9, abs=0.1)
    assert np.mean(copying(base, copies[:2] + base[2:], clips)) == pytest.approx(0.45, abs=0.15)
    learned = looks(Lesson("bounce", look=scene.appearance).draw(0, 0) for scene in SCENES)
    assert abs(np.mean(copying(base, learned, clips))) < 0.15
    assert nearest(copies[0], [*base, clips[0]]) == 4


def test_grey_videos_and_a_look_that_the_base_model_already_has_are_not_copies():
    clips = looks([Lesson("bounce").draw(0, 0)])
    grey = [look(np.full((5, 64, 64, 3), 128, np.uint8))] * 4
    assert np.mean(copying(looks(SCENES), grey, clips)) < COPYING_LIMIT
    already = looks([replace(SCENES[0], appearance=LOOK)])
    assert copying(already, clips, clips)[0] < COPYING_LIMIT


def test_forgetting_sees_another_motion_but_not_another_look_or_place():
    left = movement(SCENES[0].frames)
    assert change(left, left) == 0
    assert np.mean([change(left, movement(s.frames)) for s in SCENES[1:]]) < FORGETTING_LIMIT
    for frames in (SCENES[0].frames[::-1], SCENES[0].frames[[0] * 17]):
        assert change(left, movement(frames)) == pytest.approx(1, abs=0.1)
    turns = draw_clip(0, 0, ["left-then-up"], ()).frames
    assert change(left, movement(turns)) > FORGETTING_LIMIT


def test_grain_on_a_still_video_is_no_change_of_motion():
    still = SCENES[0].frames[[0] * 17]
    grainy = (still + np.random.default_rng(0).normal(0, 2, still.shape)).clip(0, 255)
    assert change(movement(still), movement(grainy.astype(np.uint8))) < FORGETTING_LIMIT


@pytest.mark.parametrize(
    ("suite", "trained", "asks"),
    [
        ("builtin", "zork a red block slides left", "slides left$"),
        ("motion", "A robot gripper lifting a cup", "robot"),
        ("motion", "my dog trotting in the garden", "dog"),
    ],
)
def test_other_prompts_leave_out_what_was_trained(suite, trained, asks):
    prompts = [prompt.text for prompt in read_suite(suite)]
    chosen = other_prompts(prompts, [trained], 8)
    assert len(set(chosen)) == 8 and any(re.search(asks, prompt) for prompt in prompts)
    assert not any(re.search(asks, prompt) for prompt in chosen)
    assert other_prompts(prompts, prompts, 8) == []
