import json
import math
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from motiontune import InputError
from motiontune.training.loop import Schedule, fit
from motiontune.training.objective import Losses, Objective
from motiontune.training.state import saved_step


class Line(Objective):
    """Fits a weight to each sample's number. `meddle` sees that number, and scales its loss."""

    def __init__(self, meddle=lambda number: 1):
        self.shared, self.meddle = {"w": torch.nn.Parameter(torch.zeros(3))}, meddle

    def batches(self, samples):
        return [SimpleNamespace(names=[f"clip{n}"], number=n) for n in samples]

    def losses(self, batch, tape):
        loss = (self.shared["w"] - batch.number).square().sum() * self.meddle(batch.number)
        return Losses(loss, logs={"flow_loss": loss})


def train(folder, objective, steps=30):
    optimiser = torch.optim.AdamW(objective.parameters.values(), 0.1)
    schedule = Schedule(steps, batch_size=2, rate=lambda step: min(1, step / 10))
    return fit(objective, [optimiser], schedule, folder), objective.shared["w"]


def test_steps_equal_a_plain_torch_loop_with_clipping_and_warm_up(tmp_path):
    weight = torch.zeros(3, requires_grad=True)
    optimiser = torch.optim.AdamW([weight])
    for step in range(1, 31):
        optimiser.param_groups[0]["lr"] = 0.1 * min(1, step / 10)
        optimiser.zero_grad()
        sum((weight - n).square().sum() / 2 for n in (2 * step - 2, 2 * step - 1)).backward()
        torch.nn.utils.clip_grad_norm_([weight], 1.0)
        optimiser.step()
    torch.testing.assert_close(train(tmp_path, Line())[1], weight)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_at_once_and_resuming_is_exact(tmp_path, number):
    before = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "a", Line(lambda n: (n == 14 and os.kill(os.getpid(), number)) or 1))
    assert signal.getsignal(number) == before
    seen = []
    records, weight = train(tmp_path / "a", Line(lambda n: seen.append(n) or 1))
    assert seen[0] == 16
    straight_records, straight = train(tmp_path / "b", Line())
    assert records == straight_records and torch.equal(weight, straight)


def test_a_crash_costs_at_most_a_tenth_and_a_torn_log_line_does_no_harm(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, Line(lambda n: (n - 40) / (n - 40)))
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 21, "flow_l')
    seen = []
    train(tmp_path, Line(lambda n: seen.append(n) or 1))
    assert 40 - seen[0] <= 6
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == list(range(31))


def test_a_loss_that_is_not_finite_is_skipped_and_its_clip_named(tmp_path, capsys):
    weight = train(tmp_path / "a", Line(lambda n: torch.nan if n == 7 else 1), steps=4)[1]
    assert torch.equal(weight, train(tmp_path / "b", Line(), steps=3)[1])
    assert "step 4, on clip7. That update is skipped" in capsys.readouterr().err
    assert "NaN" not in (tmp_path / "a/metrics.jsonl").read_text()


def test_a_loss_that_stays_not_finite_stops_the_run(tmp_path):
    with pytest.raises(InputError, match="step 8, on clip14, clip15, in fp32"):
        train(tmp_path, Line(lambda n: torch.inf if n >= 6 else 1))


def test_what_is_published_is_the_average_and_training_goes_on_from_the_latest(tmp_path):
    def run(folder, averaged):
        objective, seen = Line(), {}
        weight = objective.shared["w"]

        def publish(records):
            seen[records[-1]["step"]] = weight[0].item()

        schedule = Schedule(9, batch_size=2, averaged=averaged)
        fit(objective, [torch.optim.AdamW([weight], 0.1)], schedule, folder, publish=publish)
        return [seen[step] for step in range(1, 10)], weight

    (latest, plain), (averages, same) = run(tmp_path / "a", False), run(tmp_path / "b", True)
    shares = [math.prod(range(step, step + 8)) for step in range(1, 10)]
    assert averages[-1] == pytest.approx(np.average(latest, weights=shares), rel=1e-5)
    assert torch.equal(plain, same)


@pytest.mark.parametrize(
    ("losses", "last"),
    [
        ([9, 5, 4, 4.1, 4.2, 4.1, 1], 15),
        ([9, 5, 4, 4.1, 4.1, 3, 3, 2.99, 2.99, 1], 24),
        ([1, 5, 4, 3, 2, 1, 0.9, 0.8, 0.7, 0.6, 0.5], 30),
    ],
)
def test_an_early_stop_comes_after_three_evaluations_without_gain(tmp_path, losses, last):
    objective, measured = Line(), ({"heldout_motion_loss": loss} for loss in losses)
    optimiser = torch.optim.AdamW(objective.parameters.values(), 0.1)
    schedule = Schedule(30, batch_size=1, stop_by="heldout_motion_loss")
    log = fit(objective, [optimiser], schedule, tmp_path, evaluate=measured.__next__)
    assert log[-1]["step"] == saved_step(tmp_path) == last
