import json
from dataclasses import replace

import numpy as np
import pytest
from diffusers import AutoencoderKLWan
from pydantic_core import to_jsonable_python

from motiontune import builtin_model
from motiontune.backbone.wan.autoencoder import decode, encode
from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import ACTION
from motiontune.evaluation.gates.world import is_world, world_gates
from motiontune.simulator.actions import Action
from motiontune.simulator.appearances import FLOORS, Appearance
from motiontune.simulator.clips import draw_clip, draw_pair
from motiontune.simulator.motions import TRAINED
from motiontune.simulator.shots import Shot
from motiontune.video import Video, read_video, write_video

LOOK = Appearance("red")


@pytest.fixture(scope="module", params=[0, 3, 5])
def pair(request):
    return draw_pair(11, request.param)


def push(start=(-10, 0), travel=(24, 0), onset=0, pusher=True):
    shares = np.clip((np.arange(17) - onset) / 10, 0, 1)
    return Shot(Action("right", np.array(start) + shares[:, None] * travel, pusher))


@pytest.fixture(scope="module")
def source():
    return push((0, -10), (0, 24)).render(LOOK)


def judge(output, pair):
    """The same edit, against the demonstration and against the instruction."""
    wanted = {"reference": pair.demo.frames}, {"motion": pair.target.motion}
    return [world_gates(output, pair.source.frames, **each) for each in wanted]


def test_the_true_target_of_every_motion_passes():
    for index in range(len(TRAINED)):
        pair = draw_pair(12, index, TRAINED)
        for gates in judge(pair.target.frames, pair):
            assert gates.passed, f"{pair.instruction}: {gates}"
            json.dumps(to_jsonable_python(gates), allow_nan=False)


def test_the_true_target_passes_after_the_vae_and_mp4(pair, tmp_path):
    vae = AutoencoderKLWan.from_pretrained(builtin_model() / "vae")
    frames = decode(vae, encode(vae, pair.target.frames[None]))[0]
    write_video(Video(frames, 8), tmp_path / "edit.mp4")
    assert all(gates.passed for gates in judge(read_video(tmp_path / "edit.mp4").frames, pair))


def test_the_source_unchanged_fails_the_action_alone(pair):
    for gates in judge(pair.source.frames, pair):
        assert {"action-margin", "action-onset"} <= set(gates.failed) <= set(ACTION)


def test_the_source_followed_by_a_late_edit_fails_the_onset(pair, late_edit):
    source, target = pair.source.frames, pair.target.frames
    for output in late_edit(source, target), np.concatenate([source[:11], target[11:]]):
        assert all("action-onset" in gates.failed for gates in judge(output, pair))


def test_the_demonstration_itself_fails_the_subject_alone(pair):
    assert all(gates.failed == ("subject",) for gates in judge(pair.demo.frames, pair))


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_a_blend_of_source_and_target_fails_the_instances_and_the_subject(pair, blend, share):
    for gates in judge(blend(pair.source.frames, pair.target.frames, share), pair):
        assert {"same instances", "subject"} <= set(gates.failed)


@pytest.mark.parametrize("name", ["block", "pusher"])
def test_an_object_that_vanishes_for_one_frame_fails_the_instances(pair, name):
    output = pair.target.frames.copy()
    output[9][pair.target.shot.mask(name)[9]] = 128
    assert all("same instances" in gates.failed for gates in judge(output, pair))


def test_a_second_puck_fails_the_instances(source):
    output = push().render(LOOK)
    output[8:, 2:11, 2:11] = 20
    assert "same instances" in world_gates(output, source, motion="right").failed


def test_a_puck_may_start_outside_the_picture(source):
    shot = push(start=(-24, 0))
    assert not shot.mask("pusher")[0].any()
    assert world_gates(shot.render(LOOK), source, motion="right").passed


def test_the_wrong_place_fails_the_margin_alone(source):
    target = push().render(LOOK)
    near, far = (push(start=(-10, offset)).render(LOOK) for offset in (3, 6))
    assert world_gates(near, source, reference=target).passed
    assert world_gates(far, source, reference=target).failed == ("action-margin",)
    assert world_gates(far, source, motion="right").passed


def test_the_wrong_time_fails_the_onset_alone(source):
    target = push().render(LOOK)
    soon, late, latest = (push(onset=onset).render(LOOK) for onset in (1, 4, 9))
    assert world_gates(soon, source, reference=target).passed
    assert world_gates(late, source, reference=target).failed == ("action-onset",)
    assert world_gates(late, source, motion="right").passed
    assert world_gates(latest, source, motion="right").failed == ("action-onset",)


def test_frames_out_of_order_fail_the_order(pair):
    shuffled = np.random.default_rng(0).permutation(17)
    for output in pair.target.frames[::-1], pair.target.frames[shuffled]:
        assert all("action-order" in gates.failed for gates in judge(output, pair))


def test_a_puck_that_pulls_or_stays_behind_fails_the_interaction_alone(source):
    pulled = push(start=(10, 0), travel=(-24, 0)).render(LOOK)[::-1]
    left_behind = push(pusher=False).render(LOOK)
    left_behind[:, push().mask("pusher")[0]] = 20
    for output in pulled, left_behind:
        assert world_gates(output, source, motion="right").failed == ("interaction",)


@pytest.mark.parametrize(
    "change", [{"floor": FLOORS[1]}, {"offset": (6, 0)}, {"tint": (0.56, 0.5, 0.5)}]
)
def test_another_floor_fails_the_subject_alone(source, change):
    output = push().render(replace(LOOK, **change))
    assert world_gates(output, source, motion="right").failed == ("subject",)


def test_a_reference_may_have_another_length_and_size(pair):
    larger = Shot(pair.demo.shot.action, (96, 128)).render(pair.demo.appearance)
    assert world_gates(pair.target.frames, pair.source.frames, reference=larger[::2]).passed


def test_the_action_is_not_judged_without_a_reference_or_a_motion(pair):
    gates = world_gates(pair.target.frames, pair.source.frames)
    assert (gates.unjudged, gates.failed, gates.passed) == (ACTION, (), False)
    with pytest.raises(InputError, match="sideways"):
        world_gates(pair.target.frames, pair.source.frames, motion="sideways")


def test_only_clips_of_the_world_are_taken_for_it(source):
    assert all(is_world(draw_clip(3, 0, extras=[name]).frames) for name in ("bar", "ball", "pan"))
    noise = np.random.default_rng(0).integers(0, 256, source.shape, np.uint8)
    for frames in noise, np.zeros_like(source), np.full_like(source[:1], (200, 0, 0)):
        assert not is_world(frames)
        assert not world_gates(frames, source, motion="right").passed
        assert not world_gates(source, frames, reference=frames).passed


@pytest.mark.parametrize("extra", ["ball", "bar"])
def test_a_ball_or_a_bar_that_vanishes_fails_same_instances(extra):
    for index in range(8):
        clip = draw_clip(12, index, ["left", "up-right"], [extra])
        bare = Shot(replace(clip.shot.action, **{extra: None})).render(clip.appearance)
        assert "is gone" in world_gates(bare, clip.frames).same_instances.reason
        assert "is gone" not in world_gates(clip.frames, clip.frames).same_instances.reason
        assert world_gates(bare, bare).same_instances.passed


def test_another_colour_on_the_same_floor_fails_the_subject_alone(source):
    gates = world_gates(push().render(Appearance("blue")), source, motion="right")
    assert gates.failed == ("subject",) and "blue, not red" in gates.subject.reason
