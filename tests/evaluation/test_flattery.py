"""When a gain on a tracking metric counts, on tables that are made for each rule."""

import pytest

from .test_verdicts import NOISE, side, verdicts

CONTROL = {"klt_travel": 10, "wobble": 0.2, "swerve": 0.02}
GAINS = [
    ("klt_cycle_error", 0.5, 0.48),
    ("cotracker3_cycle_error", 0.5, 0.48),
    ("dis_cycle_delta", 0.75, 0.76),
    ("dis_survival", 0.75, 0.76),
]
"""A metric, the control's value, and a value with 4% less error."""


def outcome(gain=GAINS[0], control=CONTROL, noise=0.001, **new):
    metric, before, after = gain
    (verdict,) = verdicts(
        side("control", **control | {metric: before}),
        side("new", **control | new | {metric: after + noise * NOISE}),
        metric=metric,
    )
    return verdict.outcome


@pytest.mark.parametrize("gain", GAINS)
@pytest.mark.parametrize(
    ("wobble", "swerve", "travel", "expected"),
    [
        pytest.param(0.17, 0.02, 10, "better", id="steadier"),
        pytest.param(0.14, 0.018, 9, "better", id="steadier and slower"),
        pytest.param(0.06, 0.002, 10, "better", id="rid of a violent shake"),
        pytest.param(0.19, 0.02, 10, "inconclusive", id="a faint overlay"),
        pytest.param(0.15, 0.012, 10, "inconclusive", id="blended frames"),
        pytest.param(0.08, 0.008, 6, "inconclusive", id="mostly hidden"),
        pytest.param(0.15, 0.02, 18, "inconclusive", id="blended under scrolling text"),
    ],
)
def test_wobble_must_fall_while_the_action_stays(gain, wobble, swerve, travel, expected):
    assert outcome(gain, wobble=wobble, swerve=swerve, klt_travel=travel) == expected


def test_swerve_that_is_kept_only_by_luck_does_not_count():
    assert outcome(wobble=0.17, swerve=[[0.01], [0.02], [0.04]]) == "inconclusive"


def test_videos_without_action_must_halve_their_wobble():
    calm = CONTROL | {"swerve": 0}
    assert outcome(control=calm, wobble=0.14) == "inconclusive"
    assert outcome(control=calm, wobble=0.09) == "better"


def test_jitter_counts_as_motion_so_losing_it_is_no_doubt():
    assert outcome(wobble=0.1, motion=4 * 0.92) == "better"


def test_halving_a_wobble_that_is_hardly_there_is_no_gain():
    assert outcome(control=CONTROL | {"wobble": 0.00004}, wobble=0.00002) == "inconclusive"


@pytest.mark.parametrize("gain", GAINS)
@pytest.mark.parametrize(("metric", "value"), [("motion", 4), ("klt_travel", 10)])
def test_without_wobble_a_gain_must_exceed_the_lost_motion_and_travel(gain, metric, value):
    control = {"klt_travel": 10}
    assert outcome(gain, control, **{metric: 0.98 * value}) == "better"
    assert outcome(gain, control, **{metric: 0.94 * value}) == "inconclusive"


def test_without_wobble_the_whole_interval_must_exceed_a_loss_that_is_shown():
    gain, control = ("klt_cycle_error", 1, [[0.74], [0.77], [0.8]]), {"klt_travel": 10}
    assert outcome(gain, control, klt_travel=8) == "inconclusive"
    assert outcome(gain, control, klt_travel=[[6], [8], [11]]) == "better"


def test_a_metric_that_tracks_nothing_needs_no_fall_in_wobble():
    assert outcome(("world_following", 0.5, 0.6)) == "better"
