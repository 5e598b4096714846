import csv
import json
import math

import numpy as np
import pytest
from scipy import stats

from motiontune import InputError, report

SPREAD = (-0.02, -0.01, 0, 0.01, 0.02)


def study_rows(cycle=(-0.1, -0.11, -0.12), motion=(0, 0, 0), sharpness=(0, 0, 0), prompt="prompt"):
    """Two variants and five prompts, whose effects within each seed are the ones given."""
    rows = []
    for seed, effects in enumerate(zip(cycle, motion, sharpness, strict=True), start=20260926):
        for index, spread in enumerate(SPREAD):
            control = {"klt_cycle_error": 1 + index, "motion": 3 + index, "sharpness": 80 - index}
            for (metric, value), effect in zip(control.items(), effects, strict=True):
                added = metric == "klt_cycle_error"
                new = value + effect + spread if added else value * math.exp(effect + spread)
                rows.append(["flow", seed, f"{prompt} {index}", metric, value])
                rows.append(["full", seed, f"{prompt} {index}", metric, new])
    return rows


@pytest.fixture
def run(tmp_path):
    def run(rows, control="flow", **options):
        with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["variant", "seed", "prompt", "metric", "value"], *rows])
        report(tmp_path / "table.csv", control=control, out=tmp_path / "out", **options)
        results = json.loads((tmp_path / "out/results.json").read_text())
        return results | {"effects": {effect["metric"]: effect for effect in results["effects"]}}

    return run


def test_it_reproduces_the_papers_cotracker_figures(run):
    per_seed = [-0.0985, 0.3305, -0.5533]
    results = run(study_rows(cycle=per_seed))
    effect = results["effects"]["klt_cycle_error"]
    assert effect["per_seed"] == pytest.approx(per_seed)
    assert effect["mean"] == pytest.approx(-0.1071, abs=5e-5)
    assert effect["t_interval"] == pytest.approx([-1.205, 0.991], abs=5e-4)
    assert effect["t_interval"] == pytest.approx(
        stats.t.interval(0.95, 2, np.mean(per_seed), stats.sem(per_seed))
    )
    assert effect["sign_p"] == pytest.approx(0.5)
    assert effect["bootstrap_interval"][0] < 0 < effect["bootstrap_interval"][1]
    assert results["verdicts"] == {"full": "inconclusive"}


def test_it_reproduces_the_papers_klt_figures_and_guards(run):
    results = run(
        study_rows(
            cycle=[-0.01294, -0.00425, -0.00414],
            motion=[-0.05810, 0.05569, -0.15762],
            sharpness=[0.02457, 0.06866, 0.11192],
        )
    )
    cycle, motion, sharpness = results["effects"].values()
    assert (cycle["mean"], cycle["sd"]) == pytest.approx((-0.00711, 0.00505), abs=5e-6)
    assert cycle["sign_p"] == pytest.approx(0.125)
    assert (motion["mean"], motion["sd"]) == pytest.approx((-0.05334, 0.10673), abs=1e-5)
    assert (sharpness["mean"], sharpness["sd"]) == pytest.approx((0.06838, 0.04368), abs=1e-5)
    assert (motion["guard_passes"], sharpness["guard_passes"]) == (2, 3)
    assert results["verdicts"] == {"full": "guard failed"}


def test_the_order_of_rows_changes_nothing(run):
    rows = study_rows()
    first, second = run(rows), run(rows[::-1])
    assert first["effects"] == second["effects"]
    assert first["verdicts"] == second["verdicts"] == {"full": "better"}


def test_undefined_unmatched_and_repeated_rows_are_counted(run):
    rows = study_rows()
    rows[1][-1] = ""
    results = run([*rows, rows[0], ["full", 20260926, "extra", "klt_cycle_error", 0]])
    effect = results["effects"]["klt_cycle_error"]
    assert (effect["pairs"], effect["undefined_contender"], effect["unmatched"]) == (14, 1, 1)
    assert len(results["notes"]) == 3


def test_a_frozen_video_keeps_the_results_valid_json(run):
    rows = [[*row[:4], 0 if row[0] == "full" else row[4]] for row in study_rows()]
    assert run(rows)["verdicts"] == {"full": "guard failed"}


def test_effects_without_any_spread_are_pointed_out(run):
    results = run(study_rows(cycle=[-0.1] * 3))
    assert results["effects"]["klt_cycle_error"]["t_interval"] == pytest.approx([-0.1, -0.1])
    assert "same effect every time" in results["notes"][0]


def test_a_metric_from_another_tool_decides_once_its_direction_is_given(run):
    rows = [[v, s, p, m.replace("klt_cycle_error", "jerk"), x] for v, s, p, m, x in study_rows()]
    results = run(rows)
    assert (
        results["verdicts"] == {"full": "inconclusive"}
        and "--metric" in results["sentences"]["full"]
    )
    assert results["effects"]["jerk"]["sign_p"] is None
    with pytest.raises(InputError, match="--better"):
        run(rows, metric="jerk")
    assert run(rows, metric="jerk", better="lower")["verdicts"] == {"full": "better"}
    assert run(rows, metric="jerk", better="higher")["verdicts"] == {"full": "worse"}


def test_a_table_from_a_german_spreadsheet_gives_the_same_effects(run, tmp_path):
    expected = run(study_rows())["effects"]["motion"]["per_seed"]
    lines = [";".join(map(str, row)).replace(".", ",") for row in study_rows()]
    table = tmp_path / "german.csv"
    table.write_text("\r\n".join(["Variant;Seed;Prompt;Metric;Value", *lines]), "utf-8-sig")
    effects = report(table, control="flow", out=tmp_path / "out").effects
    assert next(e.per_seed for e in effects if e.metric == "motion") == expected


def test_text_that_starts_like_a_formula_stays_text_in_every_csv(run, tmp_path):
    rows = [[v.replace("full", "@full"), *rest] for v, *rest in study_rows(prompt="=1+1")]
    run(rows)
    for name in ("scores.csv", "effects.csv"):
        with (tmp_path / "out" / name).open(newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in ("=", "@")]
    again = report(tmp_path / "out/scores.csv", control="flow", out=tmp_path / "again")
    assert again.verdicts == {"@full": "better"}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (study_rows(), {"control": "flwo"}, "Did you mean 'flow'"),
        (study_rows(), {"metric": "sharpnes"}, "Did you mean 'sharpness'"),
        (study_rows(), {"better": "higher"}, "better when it is lower"),
        ([], {}, "0 rows"),
        (study_rows()[::2], {}, "has only flow"),
        ([*study_rows(), ["full", 20260926, "prompt 0", "motion", 9]], {}, "two values of motion"),
        ([*study_rows(), ["other", 7, "prompt 0", "motion", 9]], {}, "no row of other"),
        ([["flow", 0, "a", "motion", 1], ["full", 0, "a", "motion", -1]], {}, "negative"),
        ([["flow", 0, "a", "motion", "fast"]], {}, "line 2"),
        ([["flow", 0, "a", "motion", 1e300]], {}, "too large"),
        ([["", 0, "a", "motion", 1]], {}, "variant is empty"),
    ],
)
def test_a_table_that_cannot_be_judged_is_refused_with_the_reason(run, rows, options, message):
    with pytest.raises(InputError, match=message):
        run(rows, **options)


def test_a_folder_of_other_files_is_left_alone(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    with pytest.raises(InputError, match="new or empty"):
        run(study_rows())
    assert (tmp_path / "out/report.html").read_text() == "mine"
