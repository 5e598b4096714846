"""The rules of a verdict, each on a table that is made for it."""

import itertools
import math

import numpy as np
import pytest

from motiontune.evaluation.comparison.contests import contests
from motiontune.evaluation.comparison.criteria import criterion, default_primary
from motiontune.evaluation.comparison.table import REFERENCE, Score, tabulate
from motiontune.evaluation.comparison.verdict.decision import judge

SHAPE = (3, 8)
NOISE = np.random.default_rng(0).normal(size=SHAPE)


def side(variant, shape=SHAPE, **metrics):
    """Rows for seeds × prompts. NaN is an undefined value, and None leaves a metric out."""
    rows = []
    for metric, values in ({"klt_cycle_error": 1, "motion": 4, "sharpness": 90} | metrics).items():
        if values is not None:
            for (seed, prompt), value in np.ndenumerate(np.broadcast_to(values, shape)):
                value = None if math.isnan(value) else float(value)
                rows.append(Score(variant, str(seed), f"prompt {prompt}", metric, value))
    return rows


def verdicts(*sides, metric=None):
    scores = tabulate(itertools.chain(*sides))
    primary = criterion(metric or default_primary(scores))
    return [judge(contest) for contest in contests(scores, "control", primary)]


def against_control(shape=SHAPE, **metrics):
    metrics = {"klt_cycle_error": 0.8 + 0.01 * NOISE[: shape[0], : shape[1]]} | metrics
    return verdicts(side("control", shape), side("new", shape, **metrics))[0]


def test_a_steady_gain_is_better_and_a_steady_loss_is_worse():
    assert against_control().outcome == "better"
    assert against_control(klt_cycle_error=1.2 + 0.01 * NOISE).outcome == "worse"


def test_many_prompts_do_not_make_up_for_seeds_that_disagree():
    errors = np.array([[0.5], [0.6], [1.05]]) + np.zeros((3, 200))
    found = verdicts(side("control", (3, 200)), side("new", (3, 200), klt_cycle_error=errors))
    assert found[0].outcome == "inconclusive"


@pytest.mark.parametrize(
    ("metric", "value", "outcome"),
    [
        ("motion", 4 * 0.9, "better"),
        ("motion", 4 * 0.89, "guard failed"),
        ("motion", 4 * 1.1, "better"),
        ("motion", 4 * 1.11, "guard failed"),
        ("motion", 0, "guard failed"),
        ("sharpness", 90 * 0.95, "better"),
        ("sharpness", 90 * 0.94, "guard failed"),
        ("sharpness", 900, "better"),
    ],
)
def test_the_guards_have_the_papers_margins(metric, value, outcome):
    assert against_control(**{metric: value}).outcome == outcome


def test_a_guard_that_fails_in_one_seed_outranks_a_gain_or_a_loss():
    motion = [[4], [4], [3]]
    for error in (0.5, 2):
        verdict = against_control(motion=motion, klt_cycle_error=error + 0.01 * NOISE)
        assert verdict.outcome == "guard failed"
        assert "motion differs from control's by −25% in seed 2" in verdict.sentence


def test_one_wild_prompt_does_not_fail_a_guard():
    assert against_control(motion=[400, 4, 4, 4, 4, 4, 4, 4]).outcome == "better"


@pytest.mark.parametrize("sharpness", [None, math.nan, [[90], [math.nan], [90]]])
def test_a_guard_without_scores_has_not_passed(sharpness):
    verdict = against_control(sharpness=sharpness)
    assert verdict.outcome == "inconclusive"
    assert "sharpness guard has no scores" in verdict.sentence


def test_a_model_that_ruins_some_videos_does_not_win_on_the_rest():
    errors = 0.8 + 0.01 * NOISE
    errors[0, 0] = math.nan
    assert against_control(klt_cycle_error=errors).outcome == "better"
    errors[:, :2] = math.nan
    verdict = against_control(klt_cycle_error=errors)
    assert verdict.outcome == "inconclusive"
    assert "undefined for 6 of 24 videos" in verdict.sentence


def test_a_model_that_freezes_too_few_videos_to_move_the_median_does_not_win():
    verdict = against_control(motion=[0, 0, 0, 4, 4, 4, 4, 4])
    assert verdict.outcome == "inconclusive"
    assert "9 of its 24 videos hardly move" in verdict.sentence


def test_identical_scores_and_rounding_error_are_no_effect():
    for error in (1, 1 - 1e-15):
        assert against_control(klt_cycle_error=error).outcome == "inconclusive"


def test_one_seed_gives_an_interval_over_prompts():
    verdict = against_control(shape=(1, 8))
    assert verdict.outcome == "better"
    assert "8 prompts)" in verdict.figures


def test_one_video_decides_nothing_but_one_prompt_in_three_seeds_can():
    assert against_control(shape=(1, 1)).outcome == "inconclusive"
    assert against_control(shape=(3, 1)).outcome == "better"


def test_screens_are_marked_and_leave_the_confirmation_as_it_was():
    marginal = side("new", klt_cycle_error=[[0.87], [0.9], [0.93]])
    alone = verdicts(side("control"), marginal)
    screens = [side(f"screen: tap={tap}", (1, 8), klt_cycle_error=0.5) for tap in range(4)]
    mixed = verdicts(side("control"), marginal, *screens)
    assert mixed[0].sentence == alone[0].sentence and mixed[0].outcome == "better"
    rivals = [side(f"tap={tap}") for tap in range(4)]
    assert verdicts(side("control"), marginal, *rivals)[0].outcome == "inconclusive"


def against_reference(**metrics):
    shape, noise = (1, 8), 0.001 * NOISE[:1]
    gains = {"heldout_loss": 0.15 + noise, "order_contrast": -0.05 + noise}
    return verdicts(
        side(REFERENCE, shape, motion=8, sharpness=60),
        side("control", shape, heldout_loss=0.2, order_contrast=0),
        side("new", shape, **gains | metrics),
    )[0]


@pytest.mark.parametrize(
    ("metric", "value", "outcome"),
    [
        ("motion", 8, "better"),
        ("motion", 3.7, "better"),
        ("motion", 3.5, "guard failed"),
        ("motion", 17, "better"),
        ("motion", 18, "guard failed"),
        ("sharpness", 60, "better"),
        ("sharpness", 39, "better"),
        ("sharpness", 37, "guard failed"),
    ],
)
def test_with_reference_clips_a_contender_may_be_as_far_from_them_as_the_control(
    metric, value, outcome
):
    assert against_reference(**{metric: value}).outcome == outcome


def test_learning_the_motion_needs_a_gain_that_depends_on_the_order_of_frames():
    assert "learned the motion" in against_reference().sentence
    verdict = against_reference(order_contrast=0.001 * (NOISE[1] - NOISE[1].mean()))
    assert verdict.outcome == "inconclusive"
    assert "only their look" in verdict.sentence


def test_on_one_clip_the_verdict_says_so_and_needs_a_large_gain():
    def verdict(loss, contrast=-0.05):
        shape, noise = (1, 8), 0.0001 * NOISE[:1]
        rows = [
            *side(REFERENCE, shape),
            *side("control", shape, heldout_motion_loss=0.2, order_contrast=0),
            *side("new", shape, heldout_motion_loss=loss + noise, order_contrast=contrast + noise),
        ]
        return verdicts([row._replace(prompt=f"clip [draw {row.prompt[-1]}]") for row in rows])[0]

    assert verdict(0.17).headline() == "new learned the motion, judged on 1 clip."
    assert verdict(0.19).outcome == "inconclusive" and "--reference" in verdict(0.19).reason
    assert verdict(0.19, contrast=-0.11).outcome == "better"


def test_a_fall_in_the_flow_loss_is_not_learning_the_motion_unless_the_motion_loss_falls():
    shape, noise = (1, 8), 0.001 * NOISE[:1]
    for motion_loss, outcome in (0.09, "better"), (0.11, "inconclusive"):
        gains = {"heldout_loss": 0.15 + noise, "order_contrast": -0.05 + noise}
        rows = [
            *side(REFERENCE, shape),
            *side("control", shape, heldout_loss=0.2, heldout_motion_loss=0.1, order_contrast=0),
            *side("new", shape, heldout_motion_loss=motion_loss + noise, **gains),
        ]
        [contest] = contests(tabulate(rows), "control", criterion("heldout_loss"))
        assert judge(contest).outcome == outcome


@pytest.mark.parametrize(
    ("metrics", "doubt"),
    [
        ({"sharpness": [0.9] * 3 + [90] * 5}, "9 of its 24 videos are smeared"),
        ({"motion": [1] * 3 + [4] * 5}, "9 of 24 pairs that differ widely"),
        ({"motion": [8] * 3 + [4] * 5}, "9 of 24 pairs that differ widely"),
        ({"sharpness": [40] * 3 + [90] * 5}, "9 of 24 pairs that differ widely"),
    ],
)
def test_a_gain_that_comes_from_slowed_or_blurred_videos_is_doubted(metrics, doubt):
    verdict = against_control(klt_cycle_error=[0.3] * 3 + [1] * 5 + 0.01 * NOISE, **metrics)
    assert verdict.outcome == "inconclusive" and doubt in verdict.sentence


def test_a_gain_on_every_video_survives_a_few_slow_ones():
    assert against_control(motion=[1] * 3 + [4] * 5).outcome == "better"


def test_reference_clips_do_not_excuse_frozen_videos():
    assert "3 of its 8 videos hardly move" in against_reference(motion=[0] * 3 + [8] * 5).sentence
    # Moving far more than a control that is nearly still is the aim, and makes up for nothing.
    shape = (1, 8)
    (verdict,) = verdicts(
        side(REFERENCE, shape, motion=80),
        side("control", shape, vjepa2_distance=1),
        side("new", shape, vjepa2_distance=0.8 + 0.01 * NOISE[:1], motion=[0] * 3 + [80] * 5),
    )
    assert "3 of its 8 videos hardly move" in verdict.sentence


@pytest.mark.parametrize(
    ("travel", "outcome"),
    [(9, "better"), (4, "inconclusive"), ([0.1] * 3 + [10] * 5, "inconclusive")],
)
def test_tracked_points_must_still_travel(travel, outcome):
    new = side("new", klt_cycle_error=0.8 + 0.01 * NOISE, klt_travel=travel)
    assert verdicts(side("control", klt_travel=10), new)[0].outcome == outcome


def test_points_may_travel_less_where_those_of_the_reference_do():
    (verdict,) = verdicts(
        side(REFERENCE, klt_travel=2),
        side("control", vjepa2_distance=1, klt_travel=10),
        side("new", vjepa2_distance=0.8 + 0.01 * NOISE, klt_travel=2),
    )
    assert verdict.outcome == "better"


def test_reference_clips_widen_no_guard_for_a_metric_that_is_not_a_distance_to_them():
    slowed = side("new", klt_cycle_error=0.1 + 0.01 * NOISE, motion=1)
    sides = side(REFERENCE, motion=1), side("control"), slowed
    assert verdicts(*sides, metric="klt_cycle_error")[0].outcome == "guard failed"


@pytest.mark.parametrize(
    ("kept", "doubt"),
    [
        (lambda row: row.prompt < "prompt 2", "missing or undefined for 18 of 24"),
        (lambda row: row.seed != "2", "missing or undefined for 8 of 24"),
        (lambda row: row.prompt == "prompt 0" or "klt" in row.metric, "no scores for 21 of 24"),
    ],
)
def test_a_contender_does_not_win_by_leaving_rows_out(kept, doubt):
    rows = side("new", klt_cycle_error=0.8 + 0.01 * NOISE)
    (verdict,) = verdicts(side("control"), filter(kept, rows))
    assert verdict.outcome == "inconclusive" and doubt in verdict.sentence


def test_one_row_for_each_seed_and_metric_is_enough_whatever_its_prompt():
    rows = side("control", (3, 1)) + side("new", (3, 1), klt_cycle_error=[[0.8], [0.81], [0.79]])
    assert verdicts(row._replace(prompt=row.metric) for row in rows)[0].outcome == "better"


def test_the_seed_of_a_screen_is_not_missing_from_the_confirmation():
    apart = side("control", (1, 8)) + side("screen: a", (1, 8), klt_cycle_error=0.5)
    new = side("new", klt_cycle_error=0.8 + 0.01 * NOISE)
    found = verdicts(side("control"), new, (row._replace(seed="100") for row in apart))
    assert [verdict.outcome for verdict in found] == ["better", "better"]


def test_with_one_seed_a_ratio_is_judged_by_the_median_that_is_reported():
    new = side("new", (1, 30), sharpness=[90 * 0.97] * 18 + [270] * 12)
    (verdict,) = verdicts(side("control", (1, 30)), new, metric="sharpness")
    assert verdict.outcome == "inconclusive" and "Sharpness −3%" in verdict.sentence


def test_a_narrow_failure_has_the_digits_to_show_it():
    assert "+10.2% in seed 0, where the guard allows −10% to +10%" in (
        against_control(motion=4 * 1.102).sentence
    )


def test_one_pair_is_too_few_to_judge_however_large_the_gain():
    verdict = against_control((1, 1), klt_cycle_error=0.5)
    assert verdict.outcome == "inconclusive"
    assert "cannot be judged" in verdict.sentence and "1 pair, no interval" in verdict.sentence
