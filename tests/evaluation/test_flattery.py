"""When a gain on a tracking metric counts, on tables that are made for each rule."""

import pytest

from .test_verdicts import NOISE, side, verdicts

CONTROL = {"klt_travel": 10, "wobble": 0.2, "moving_share": 0.3}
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
    ("wobble", "moving", "expected"),
    [
        (0.1, 0.3, "better"),
        (0.1, 0.25, "better"),
        (0.19, 0.3, "inconclusive"),
        (0.1, 0.15, "inconclusive"),
        (0.2, 0.6, "inconclusive"),
    ],
    ids=["steadier", "steadier and slower", "an overlay", "half frozen", "a moving overlay"],
)
def test_wobble_must_fall_by_more_than_the_moving_share(gain, wobble, moving, expected):
    assert outcome(gain, wobble=wobble, moving_share=moving) == expected


def test_jitter_counts_as_motion_so_losing_it_is_no_doubt():
    assert outcome(wobble=0.1, motion=4 * 0.92) == "better"


def test_halving_a_wobble_that_is_hardly_there_is_no_gain():
    assert outcome(control=CONTROL | {"wobble": 0.0004}, wobble=0.0002) == "inconclusive"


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
