"""From paired scores to a verdict, and the sentence that says it.

In order: a guard that fails in any seed decides. Otherwise the interval of the primary metric
must exclude zero. A gain is then still withheld if anything leaves it in doubt. A domain
that misses a guard by no more than luck explains is inconclusive.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from motiontune.evaluation.changes import spelled
from motiontune.evaluation.contests import Contest
from motiontune.evaluation.criteria import FEATURE_DISTANCE
from motiontune.evaluation.doubts import doubts
from motiontune.evaluation.guards import GuardCheck
from motiontune.evaluation.pairs import Pairs
from motiontune.progress import counted

Outcome: TypeAlias = Literal["better", "worse", "inconclusive", "guard failed"]

ONE_SEED = "; with one training seed, this is about these models alone, not about a method"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    sentence: str


def judge(contest: Contest) -> Verdict:
    outcome, sentence = _decide(contest)
    if contest.is_screen:
        sentence += "; a screen helps to choose a setting, and confirms nothing"
    elif contest.deciding.one_seed:
        sentence += ONE_SEED
    return Verdict(outcome, f"{sentence}.")


def _decide(contest: Contest) -> tuple[Outcome, str]:
    variant, control, pairs = contest.variant, contest.control, contest.deciding
    failures = " and ".join(_failures(contest))
    if failures and not contest.may_miss_by_luck:
        return "guard failed", f"{variant} fails a guard, which outranks any gain: {failures}"
    if not pairs.defined:
        return "inconclusive", f"{variant} cannot be judged against {control}: {_absence(contest)}"
    change, direction = _change(pairs, contest.level), contest.direction(pairs)
    few = f"{variant} cannot be judged against {control} on so few videos"
    if failures:
        return "inconclusive", f"{few}: {change}, but {failures}, which may be luck"
    if pairs.interval(contest.level) is None:
        return "inconclusive", f"{few}: {change}"
    if direction < 0:
        return "worse", f"{variant} is worse than {control}: {change}"
    if direction == 0:
        return "inconclusive", f"{variant} is not shown to differ from {control}: {change}"
    if doubt := next(doubts(contest), None):
        return "inconclusive", f"{variant} is not shown to beat {control}: {change}, but {doubt}"
    guards = "motion and sharpness pass their guards" + ("" if pairs.one_seed else " in every seed")
    return "better", f"{variant} {_claim(contest)}: {change}, and {guards}"


def _claim(contest: Contest) -> str:
    if contest.order_contrast:
        return f"learned the motion of the reference clips, compared with {contest.control}"
    if contest.asks_learned:
        return f"is closer to the reference clips than {contest.control} is"
    return f"is better than {contest.control}"


def _failures(contest: Contest) -> Iterator[str]:
    for metric, checks in contest.checks.items():
        if failed := [check for check in checks if not check.passed]:
            worst = max(failed, key=lambda check: abs(check.effect))
            size, band = _size_and_band(worst)
            seeds = f" in seed {worst.seed}" if len(checks) > 1 else ""
            others = f" ({len(failed)} of {len(checks)} seeds fail)" if len(failed) > 1 else ""
            yield (
                f"its {metric} differs from {contest.control}'s by {size}{seeds}, where the guard "
                f"allows {band}{others}"
            )


def _size_and_band(check: GuardCheck) -> tuple[str, str]:
    """With as many decimals as it takes to tell a failure from the limit."""
    for decimals in range(6):
        ratios = check.effect, *check.band
        size, low, high = (spelled(ratio, log_ratio=True, decimals=decimals) for ratio in ratios)
        if size not in (low, high):
            break
    return size, f"{low} to {high}" if check.band[1] < math.inf else f"down to {low}"


def _absence(contest: Contest) -> str:
    name = contest.primary.name
    if contest.deciding.matched:
        return f"{contest.primary.label} is undefined in every pair of videos"
    if name == FEATURE_DISTANCE:
        return f"they have no distance to the reference clips, which the metric {name} would give"
    return f"they have no matched scores of {name}, and --metric names no other"


def _change(pairs: Pairs, level: float) -> str:
    """Such as "motion changes by −4% (95% interval −6% to −2%, over 3 training seeds)"."""
    control_mean = float(np.mean([control for _, _, control, _ in pairs.defined]))
    spell = partial(spelled, log_ratio=pairs.criterion.log_ratio, control_mean=control_mean)
    change = f"{pairs.criterion.label} changes by {spell(pairs.estimate)}"
    interval = pairs.interval(level)
    if interval is None:
        return f"{change} over {counted(len(pairs.defined), 'pair')}, too few for an interval"
    low, high = map(spell, interval)
    over = f"{len(pairs.replicates)} {'prompts' if pairs.one_seed else 'training seeds'}"
    return f"{change} ({100 * level:.4g}% interval {low} to {high}, over {over})"
