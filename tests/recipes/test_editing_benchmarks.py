import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from motiontune import Video, write_video
from motiontune.randomness import rng


def recipe(name):
    path = Path(__file__).parents[2] / f"recipes/editing/{name}.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ((5, 5, 5, 5), 100),
        ((0, 5, 5, 5), 0),
        ((5, 0, 0, 0), 50),
        ((5, 5, 0, 0), 70),
        ((5, 0, 5, 0), 65),
        ((2, 3, 4, 1), 30.8),
    ],
)
def test_accuracy_gates_the_rest_of_an_omniedit_score(marks, expected):
    assert recipe("omniedit").score(*marks) == pytest.approx(expected)


def test_a_missing_or_unmarked_output_scores_zero_and_still_counts(tmp_path):
    for name in "source", "good", "unmarked":
        write_video(Video(np.zeros((2, 16, 16, 3), np.uint8), 8), tmp_path / f"{name}.mp4")
    (tmp_path / "broken.mp4").write_text("not a video")
    cases = [
        {"video_id": name, "source_video": "source.mp4", "editing_instruction": name}
        for name in ("good", "missing", "broken", "unmarked")
    ]
    full = "**Accuracy**: 5/5\npreservation: 5\nrealism: 5\nconsistency: 5"
    judge = SimpleNamespace(ask=lambda text, _: "accuracy: 5" if "unmarked" in text else full)
    result = recipe("omniedit").tally(cases, tmp_path, tmp_path, judge)
    assert result["score"] == 25
    assert list(result["scored_zero"]) == ["missing", "broken", "unmarked"]


def test_agreement_and_kernel_prediction_keep_the_action_and_drop_the_content():
    experiment = recipe("identifiability")
    figures = experiment.run(experiment.CASES["multiplicative"], seed=7, steps=3000)
    assert min(figures["p"], figures["v"], figures["u"]) >= 0.97
    assert figures["content"] <= 0.02 < 0.5 < figures["content_untrained"]


def test_the_probe_finds_a_faint_and_nonlinear_trace_of_content():
    experiment = recipe("identifiability")
    views = experiment.draw_views(experiment.CASES["shear"], rng(0, "probe"), 1000)
    codes = views.action[:, [0, 1, 2, 0]]
    codes[:, 3] += 1e-3 * views.content**2
    assert experiment.probe(codes, views)["content"] > 0.9
