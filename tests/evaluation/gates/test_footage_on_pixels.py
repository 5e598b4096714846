"""The gates for real video with pixels as features, which needs no weights."""

import numpy as np
import pytest
import torch

from motiontune.evaluation.gates import footage
from motiontune.perception.weights import Weights


class PixelReader:
    frames = side = 16

    def __call__(self, videos):
        return torch.tensor(np.array(videos)).float()


class MeanColour:
    side = 16

    def __call__(self, clips):
        colours = [clip.mean((1, 2)) for clip in clips]
        return [each / np.linalg.norm(each, axis=1, keepdims=True) for each in colours]


def spot(rows, columns):
    """A soft red spot that goes through these places."""
    y, x = np.indices((16, 16))
    places = np.broadcast(rows, columns)
    red = np.stack([np.exp(-((y - row) ** 2 + (x - column) ** 2) / 4) for row, column in places])
    return (red[..., None] * (255, 0, 0)).astype(np.uint8)


STEPS = np.linspace(2, 13, 16)
SOURCE, TARGET = spot(STEPS, 3), spot(10, STEPS)


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(Weights, "locate", lambda _: None)
    monkeypatch.setattr(footage, "_dinov2", lambda *_: MeanColour())
    return lambda output: footage.footage_gates(
        output, SOURCE, TARGET, "go right", reader=PixelReader(), judge=None
    )


def test_the_target_passes_all_that_can_be_judged(judge):
    assert judge(TARGET).failed == ()


@pytest.mark.parametrize(
    ("wrong", "gate"),
    [
        (SOURCE, "action-margin"),
        (np.concatenate([SOURCE[::2], TARGET[::2]]), "action-onset"),
        (TARGET[::-1], "action-order"),
        (np.concatenate([TARGET[:-1], TARGET[-1:, ..., ::-1]]), "subject"),
    ],
    ids=["unchanged", "replayed first", "reversed", "recoloured at the end"],
)
def test_a_wrong_edit_fails_its_gate_though_it_is_mixed_with_the_target(judge, blend, wrong, gate):
    assert gate in judge(blend(wrong, TARGET, 0.6)).failed
