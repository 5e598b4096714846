"""One step on losses that are linear, so that every gradient is known."""

from types import SimpleNamespace

import pytest
import torch

from motiontune.surgery import project
from motiontune.training.loop import Schedule, fit
from motiontune.training.objective import Losses, Objective
from motiontune.training.step import step_gradient


def linear(*micro_batches, surgery=project):
    """Each micro-batch is its number of clips, its g_f and its g_s."""
    objective, theta = Objective(), torch.nn.Parameter(torch.zeros(2))
    objective.shared, objective.surgery = {"theta": theta}, surgery
    objective.batches = lambda _: [
        SimpleNamespace(names=["clip"] * clips, slopes=torch.tensor(slopes, dtype=torch.float32))
        for clips, *slopes in micro_batches
    ]
    objective.losses = lambda batch, _: Losses(*batch.slopes @ theta)
    return objective


CONFLICTING, AGREEING = (1, (1, 0), (-1, 1)), (3, (0, 2), (3, 4))


def test_each_micro_batch_is_projected_and_then_weighs_as_its_clips():
    gradient = step_gradient(linear(CONFLICTING, AGREEING), range(4))
    assert gradient.flat.tolist() == pytest.approx([(1 + 3 * 3) / 4, (1 + 3 * 6) / 4])


def test_the_conflict_and_the_cosine_are_logged_before_projection():
    logs = step_gradient(linear(CONFLICTING, AGREEING), range(4)).logs
    assert logs.pop("gradient_ratio") > 0
    assert logs == pytest.approx({"conflict": 1 / 4, "cosine": (-(0.5**0.5) + 3 * 0.8) / 4})


def test_without_surgery_the_two_gradients_are_added():
    assert step_gradient(linear(CONFLICTING, surgery=None), range(1)).flat.tolist() == [0, 1]


@pytest.mark.parametrize(("g_f", "clipped"), [((3, 4), (0.6, 0.8)), ((0.3, 0.4), (0.3, 0.4))])
def test_the_whole_gradient_is_shortened_to_a_norm_of_one_and_never_lengthened(
    tmp_path, g_f, clipped
):
    objective = linear((1, g_f, (0, 0)))
    fit(objective, [torch.optim.SGD(objective.parameters.values(), lr=1)], Schedule(1, 1), tmp_path)
    assert (-objective.shared["theta"]).tolist() == pytest.approx(clipped, rel=1e-5)
