"""How often verdicts are right, over many simulated studies. `pytest -s` prints the shares."""

import numpy as np
import pytest

from motiontune.evaluation.contests import contests
from motiontune.evaluation.criteria import criterion
from motiontune.evaluation.table import REFERENCE, tabulate
from motiontune.evaluation.verdicts import judge

from .test_verdicts import side, verdicts


def false_wins(contenders, shape, studies=1000):
    """The share of studies with no true effect, and guards that pass, in which any is better."""
    random = np.random.default_rng(0)
    wins = 0
    for _ in range(studies):
        prompts = random.uniform(0.5, 2, shape[1])
        sides = [
            side(name, shape, klt_cycle_error=prompts + luck + random.normal(0, 0.05, shape))
            for name in ["control", *"abc"[:contenders]]
            # A trained model is lucky on all its prompts at once, which is why seeds are the unit.
            for luck in [random.normal(0, 0.1 * (shape[0] > 1), (shape[0], 1))]
        ]
        wins += any(verdict.outcome == "better" for verdict in verdicts(*sides))
    return wins / studies


@pytest.mark.parametrize(("contenders", "shape"), [(1, (3, 5)), (3, (3, 5)), (1, (1, 12))])
def test_with_no_true_effect_at_most_5_percent_of_1000_studies_find_one(contenders, shape):
    share = false_wins(contenders, shape)
    print(f"{contenders} contenders, {shape[0]} seeds: better in {share:.1%}")
    assert 0.005 < share <= 0.05


def failed_by_luck(blur, studies=300):
    """How often the sharpness guard fails on 13 prompts whose videos differ by about 30%.

    The contender is `blur` times as sharp as the control, which is less sharp than the reference.
    """
    random, shape, failed = np.random.default_rng(0), (1, 13), 0
    for _ in range(studies):
        real, shared, own = np.exp(random.normal(0, [[0.27], [0.27], [0.18]], (3, 13)))
        (verdict,) = verdicts(
            side(REFERENCE, shape, sharpness=1.2 * real),
            side("control", shape, heldout_loss=0.2, sharpness=shared),
            side("new", shape, heldout_loss=0.1, sharpness=blur * shared * own),
        )
        failed += verdict.outcome == "guard failed"
    print(f"{blur=}: the guard fails in {failed / studies:.0%}")
    return failed / studies


def test_with_a_few_reference_clips_luck_seldom_fails_a_guard_but_blur_does():
    assert failed_by_luck(blur=1) <= 0.05
    assert failed_by_luck(blur=0.5) >= 0.95


def varied_studies(shape, spread, gain=0.0, slowed=0.0, studies=300):
    """The shares of simulated studies that pass the guards with a gain, and that are then better.

    A pair's ratio has a geometric SD of `spread` for motion and 1.3 for sharpness, around a median
    of 1. Cycle error goes as √motion, with 15% of noise. A share of videos is then slowed fourfold.
    """
    random, gains, wins = np.random.default_rng(0), 0, 0
    for _ in range(studies):
        motion, sharpness, travel, noise = random.normal(size=(4, *shape))
        motion, sharpness = (x - np.median(x, axis=1, keepdims=True) for x in (motion, sharpness))
        motion = spread**motion
        motion[:, : round(slowed * shape[1])] /= 4
        new = side(
            "new",
            shape,
            klt_cycle_error=(1 - gain) * motion**0.5 * 1.15**noise,
            motion=4 * motion,
            klt_travel=motion * 1.3**travel,
            sharpness=90 * 1.3**sharpness,
        )
        scores = tabulate(side("control", shape, klt_travel=1) + new)
        (contest,) = contests(scores, "control", criterion("klt_cycle_error"))
        outcome = judge(contest).outcome
        gains += outcome != "guard failed" and contest.direction(contest.deciding) > 0
        wins += outcome == "better"
    print(f"{shape}, {spread=}, {gain=}, {slowed=}: {gains / studies:.0%}, {wins / studies:.0%}")
    return gains / studies, wins / studies


@pytest.mark.parametrize("shape", [(3, 5), (3, 24), (1, 24)])
def test_the_doubts_spare_honest_gains_between_videos_that_vary_widely(shape):
    gains, wins = varied_studies(shape, spread=2, gain=0.2)
    assert wins > 0.85 * gains > 0


@pytest.mark.parametrize("spread", [1.05, 1.2, 2])
def test_slowing_some_videos_seldom_wins_however_much_they_vary(spread):
    assert varied_studies((1, 24), spread, slowed=0.4)[1] <= 0.05
