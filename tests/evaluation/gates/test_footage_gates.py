"""The gates for real video, with the real V-JEPA2 and DINOv2, where the truth is known."""

import cv2
import numpy as np
import pytest
import torch

from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.gates.verdict import ACTION, GATE_NAMES
from motiontune.perception.readers import open_reader
from motiontune.simulator.clips import draw_pair


@pytest.fixture(scope="module")
def pair():
    return draw_pair(21, 0)


@pytest.fixture(scope="module")
def reader():
    """V-JEPA2, which reads each clip once."""
    reader, read = open_reader("vjepa2", 17, (64, 64), torch.device("cpu")), {}
    features = reader._features
    reader(np.zeros((1, 2, 64, 64, 3), np.uint8))

    def once(pixels):
        key = pixels.numpy().tobytes()
        return read[key] if key in read else read.setdefault(key, features(pixels))

    reader._features = once
    return reader


@pytest.fixture
def no_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))


@pytest.fixture
def judge_action(pair, reader, no_weights):
    def judge(output, reference=pair.demo.frames):
        source = pair.source.frames
        return footage_gates(output, source, reference, pair.instruction, reader=reader, judge=None)

    return judge


def without_action(output, source, judge=None):
    return footage_gates(output, source, None, "go left", reader=None, judge=judge)


@pytest.mark.downloads
def test_the_true_target_passes_the_action_against_a_demonstration_of_any_size(pair, judge_action):
    longer = np.stack([cv2.resize(frame, (96, 80)) for frame in pair.demo.frames.repeat(2, 0)])
    for reference in pair.demo.frames, longer:
        gates = judge_action(pair.target.frames, reference)
        assert (gates.failed, gates.unjudged, gates.passed) == ((), GATE_NAMES[3:], False)


@pytest.mark.downloads
def test_each_wrong_action_fails_its_gate(pair, judge_action, late_edit, blend):
    source, target = pair.source.frames, pair.target.frames
    wrong = {
        "unchanged": (source, "action-margin"),
        "blended": (blend(source, target), "action-margin"),
        "elsewhere": (np.roll(target, 26, axis=1), "action-margin"),
        "replayed first": (late_edit(source, target), "action-onset"),
        "edited halfway": (np.concatenate([source[:10], target[10:]]), "action-onset"),
        "late": (target[(np.arange(17) - 5).clip(0)], "action-onset"),
        "reversed": (target[::-1], "action-order"),
    }
    assert [name for name, (o, gate) in wrong.items() if gate not in judge_action(o).failed] == []


@pytest.mark.downloads
def test_a_demonstration_in_another_scene_fails_the_subject(pair):
    elsewhere = pair.demo.frames.copy()
    stripes = np.broadcast_to((np.arange(64) // 4 % 2 * 200)[:, None], elsewhere.shape)
    floor = pair.demo.shot.mask("floor")
    elsewhere[floor] = stripes[floor]
    assert without_action(pair.target.frames, pair.source.frames).subject.passed
    assert without_action(elsewhere, pair.source.frames).failed == ("subject",)


def test_what_cannot_be_measured_is_not_judged(pair, no_weights):
    frames = pair.source.frames
    gates = without_action(frames, frames)
    assert gates.unjudged == GATE_NAMES
    assert "DINOv2" in gates.subject.reason
    reader = open_reader("vjepa2", 17, (64, 64), torch.device("cpu"))
    brief = footage_gates(frames[:1], frames, frames, "go", reader=reader, judge=None)
    assert brief.unjudged[:3] == ACTION


class Scripted:
    def __init__(self, *answers):
        self.answers = list(answers)

    def ask(self, question, videos):
        return self.answers.pop(0)


@pytest.mark.parametrize(
    ("answers", "passed"),
    [
        (("Yes.", "no"), True),
        (("**Yes**, with no change.", "No, nothing does."), True),
        (("No", "Yes: the puck vanishes."), False),
        (("Yes", "Yes"), None),
        (("No", "No"), None),
        (("Yes and no.", "No"), None),
        (("Yes, or perhaps no.", "No"), None),
        (("Yes", "No idea"), None),
        (("Yesterday", ""), None),
    ],
)
def test_only_clear_and_consistent_answers_decide_a_gate(pair, no_weights, answers, passed):
    gates = without_action(pair.target.frames, pair.source.frames, Scripted(*answers, "yes", "no"))
    assert (gates.same_instances.passed, gates.interaction.passed) == (passed, True)
