import json
import runpy
import sys
from pathlib import Path

import pytest

from motiontune.finetune.objective import FlowObjective

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
CASES = {
    "train_step": ["as-run", "no-checkpoints", "equal-memory"],
    "sample": ["sample"],
    "prepare": ["prepare", "prepare-one-thread"],
    "score": ["score", "score-one-thread"],
}
# For each benchmark, a fault in code that only our side runs.
FAULTS = {
    "train_step": ("motiontune.backbone.wan.block._rotate", lambda x, *_: x),
    "sample": ("motiontune.backbone.denoiser.classifier_free", lambda prompted, *_: 2 * prompted),
    "prepare": ("motiontune.perception.stepwise.rescale", lambda points, _: points + 0.25),
    "score": ("motiontune.perception.stepwise._bilinear", lambda _, points: 0 * points),
}


@pytest.fixture
def run(monkeypatch):
    def benchmark(name):
        monkeypatch.syspath_prepend(BENCHMARKS)
        monkeypatch.setattr(sys, "argv", [name, "--tiny", "--rounds", "1", "--json"])
        runpy.run_path(str(BENCHMARKS / f"{name}.py"), run_name="__main__")

    return benchmark


@pytest.mark.parametrize("name", CASES)
def test_a_benchmark_agrees_with_its_baseline_and_prints_its_rows(name, run, capsys):
    run(name)
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["case"] for row in rows] == CASES[name]
    for row in rows:
        assert row["agrees"] and row["baseline"]
        assert row["ratio"] == pytest.approx(row["baseline_seconds"] / row["ours_seconds"])


@pytest.mark.parametrize("name", CASES)
def test_a_benchmark_fails_if_our_result_is_wrong(name, run, monkeypatch):
    monkeypatch.setattr(*FAULTS[name])
    with pytest.raises(SystemExit, match=f"The results differ in: {', '.join(CASES[name])}"):
        run(name)


def test_the_heads_gradient_does_not_hide_a_wrong_one_for_the_lora(run, monkeypatch, capsys):
    def with_wrong_surgery(*arguments):
        return FlowObjective(*arguments[:-1], surgery=lambda _, primary: -primary)

    monkeypatch.setattr("motiontune.finetune.objective.FlowObjective", with_wrong_surgery)
    with pytest.raises(SystemExit):
        run("train_step")
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["difference"] for row in rows] == pytest.approx([1, 1, 1])
