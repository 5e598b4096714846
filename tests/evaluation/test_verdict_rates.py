"""How often verdicts are right, over many simulated studies. `pytest -s` prints the shares."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from motiontune.evaluation.comparison.contests import contests
from motiontune.evaluation.comparison.criteria import criterion
from motiontune.evaluation.comparison.table import REFERENCE, tabulate
from motiontune.evaluation.comparison.verdict.decision import judge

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


def shares(variant, shape, wobble, swerve):
    others = dict.fromkeys(["klt_cycle_error", "motion", "sharpness"])
    return side(variant, shape, wobble=wobble, swerve=swerve, **others)


def varied_studies(shape, spread, gain=0.0, slowed=0.0, wobble=None, swerve=1, studies=300):
    """The shares of simulated studies that pass the guards with a gain, and that are then better.

    A pair's ratio has a geometric SD of `spread` for motion and 1.3 for sharpness, around a median
    of 1. Cycle error goes as √motion, with 15% of noise. A share of videos is then slowed fourfold.

    `wobble` and `swerve` are true ratios, and a table lacks both if `wobble` is None. Both go as
    motion, each with 20% of noise of its own. The log of their ratio then has an SD of 0.26, where
    between videos of the built-in model it has 0.17.
    """
    random, others, gains, wins = np.random.default_rng(0), np.random.default_rng(1), 0, 0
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
        control = side("control", shape, klt_travel=1)
        if wobble:
            wobbling, swerving = 0.1 * motion * 1.2 ** others.normal(size=(2, *shape))
            control += shares("control", shape, 0.1, 0.1)
            new += shares("new", shape, wobble * wobbling, swerve * swerving)
        scores = tabulate(control + new)
        (contest,) = contests(scores, "control", criterion("klt_cycle_error"))
        outcome = judge(contest).outcome
        gains += outcome != "guard failed" and contest.direction(contest.deciding) > 0
        wins += outcome == "better"
    print(f"{shape}, {spread=}, {gain=}, {slowed=}, {wobble=}:", end=" ")
    print(f"{gains / studies:.0%}, {wins / studies:.0%}")
    return gains / studies, wins / studies


@pytest.mark.parametrize("wobble", [None, 0.64])
@pytest.mark.parametrize("shape", [(3, 5), (3, 24), (1, 24)])
def test_the_doubts_spare_honest_gains_between_videos_that_vary_widely(shape, wobble):
    """Steadying real clips lowers wobble about three times as much as cycle error. This has two."""
    gains, wins = varied_studies(shape, spread=2, gain=0.2, wobble=wobble)
    assert wins > 0.85 * gains > 0 and wins >= gains - 0.05


@pytest.mark.parametrize("shape", [(3, 5), (1, 24)])
def test_an_overlay_on_videos_that_vary_widely_seldom_wins(shape):
    gains, wins = varied_studies(shape, spread=2, gain=0.3, wobble=0.97)
    assert wins <= 0.05 < gains


@pytest.mark.parametrize("shape", [(3, 5), (1, 24)])
def test_blending_the_frames_of_videos_that_vary_widely_seldom_wins(shape):
    gains, wins = varied_studies(shape, spread=2, gain=0.3, wobble=0.8, swerve=0.7)
    assert wins <= 0.05 < gains


@pytest.mark.parametrize("spread", [1.05, 1.2, 2])
def test_slowing_some_videos_seldom_wins_however_much_they_vary(spread):
    assert varied_studies((1, 24), spread, slowed=0.4)[1] <= 0.05


@pytest.fixture
def domain_verdicts():
    def simulate(metric="motion", ratio=1, spread=0.1, seeds=5, studies=300):
        """Each study's verdicts in 3 domains of 4 prompts, with 20% less cycle error in all.

        In the first domain `metric` changes by `ratio`. Its log ratio has an SD of `spread`.
        """
        random, shape, found = np.random.default_rng(0), (seeds, 12), []
        control = side("control", shape, klt_cycle_error=1, **{metric: 1})
        prompts = dict.fromkeys(row.prompt for row in control)
        domains = {prompt: "abc"[index // 4] for index, prompt in enumerate(prompts)}
        for _ in range(studies):
            guarded = np.repeat([ratio, 1, 1], 4) * random.lognormal(0, spread, shape)
            error = random.normal(0.8, 0.05, shape)
            new = side("new", shape, klt_cycle_error=error, **{metric: guarded})
            scores = replace(tabulate(control + new), domains=domains)
            (contest,) = contests(scores, "control", criterion("klt_cycle_error"))
            found.append([judge(part).outcome for part in contest.domains.values()])
        return found

    return simulate


@pytest.mark.parametrize("spread", [0.1, 0.2])
def test_luck_seldom_fails_the_guard_of_any_domain(domain_verdicts, spread):
    studies = domain_verdicts(spread=spread)
    share = np.mean(["guard failed" in study for study in studies])
    print(f"{spread=}: some domain fails in {share:.1%};", Counter(s[0] for s in studies))
    assert share <= 0.05


@pytest.mark.parametrize(
    ("metric", "ratio", "seeds"),
    [("motion", 0, 1), ("motion", 0.5, 1), ("motion", 0.8, 5), ("sharpness", 0.8, 5)],
)
def test_a_frozen_slowed_or_blurred_domain_fails(domain_verdicts, metric, ratio, seeds):
    found = Counter(study[0] for study in domain_verdicts(metric, ratio, seeds=seeds))
    print(f"{metric} × {ratio}, {seeds=}:", found)
    assert found["guard failed"] >= 0.9 * found.total() and not found["better"]


def test_a_frozen_domain_fails_however_scattered_its_videos_are(domain_verdicts):
    studies = domain_verdicts(ratio=0.01, spread=1.5, seeds=1, studies=30)
    assert {study[0] for study in studies} == {"guard failed"}


def test_a_domain_that_misses_a_guard_narrowly_is_inconclusive(domain_verdicts):
    found = Counter(study[0] for study in domain_verdicts(ratio=0.8, seeds=1))
    print("motion × 0.8, one seed:", found)
    assert found["inconclusive"] >= 0.8 * found.total() and found["better"] <= 0.05 * found.total()
