"""From paired scores to a verdict, and the sentence that says it.

In order: a guard that fails in any seed decides. Otherwise the t interval of the primary metric
must exclude zero. A gain is then still withheld if anything leaves it in doubt.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from motiontune.evaluation.criteria import (
    FEATURE_DISTANCE,
    HELDOUT_LOSS,
    ORDER_CONTRAST,
    Criterion,
    criterion,
)
from motiontune.evaluation.guards import MARGINS, GuardCheck, check_guard
from motiontune.evaluation.pairs import Pairs
from motiontune.evaluation.statistics import LEVEL, shared_level, t_interval
from motiontune.evaluation.table import REFERENCE, SCREEN, Scores

Outcome: TypeAlias = Literal["better", "worse", "inconclusive", "guard failed"]

MOST_LOST = 0.1
"""The share of its videos that a contender may lose, beyond the control's, and still win."""

_FROZEN = math.log(0.1)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    sentence: str


@dataclass(frozen=True)
class Contest:
    """One contender against the control."""

    scores: Scores
    control: str
    variant: str
    primary: Criterion
    level: float = LEVEL

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        """By metric. The primary and the guards are always there, if need be with no pair."""
        criteria = {name: criterion(name) for name in (*self.scores.metrics, *MARGINS)}
        return {
            name: Pairs(
                each, self.scores.of(self.control, name), self.scores.of(self.variant, name)
            )
            for name, each in (criteria | {self.primary.name: self.primary}).items()
        }

    @property
    def deciding(self) -> Pairs:
        return self.pairs[self.primary.name]

    @property
    def order_contrast(self) -> Pairs | None:
        """Any fine-tune can lower held-out loss. One that learned the motion lowers this too."""
        return self.pairs.get(ORDER_CONTRAST) if self.primary.name == HELDOUT_LOSS else None

    @cached_property
    def checks(self) -> dict[str, list[GuardCheck]]:
        return {n: check_guard(self.pairs[n], self.scores.of(REFERENCE, n)) for n in MARGINS}

    def direction(self, pairs: Pairs) -> int:
        """1 if the interval shows a gain, −1 if it shows a loss, and 0 if it shows neither."""
        low, high = t_interval(pairs.criterion.sign * pairs.replicates, self.level) or (0, 0)
        return (low > 0) - (high < 0)


def contests(scores: Scores, control: str, primary: Criterion) -> list[Contest]:
    """Screens share one level and the rest another, so that neither sways the other."""
    variants = [variant for variant in scores.variants if variant != control]
    screens = sum(variant.startswith(SCREEN) for variant in variants)
    rivals = {True: screens, False: len(variants) - screens}
    return [
        Contest(scores, control, variant, primary, shared_level(rivals[variant.startswith(SCREEN)]))
        for variant in variants
    ]


def judge(contest: Contest) -> Verdict:
    outcome, sentence = _decide(contest)
    if contest.variant.startswith(SCREEN):
        sentence += "; a screen helps to choose a setting, and confirms nothing"
    elif contest.deciding.one_seed:
        sentence += "; with one training seed, this is about these two models, not about a method"
    return Verdict(outcome, f"{sentence}.")


def _decide(contest: Contest) -> tuple[Outcome, str]:
    variant, control, pairs = contest.variant, contest.control, contest.deciding
    if failures := " and ".join(_failures(contest)):
        return "guard failed", f"{variant} fails a guard, which outranks any gain: {failures}"
    if not pairs.defined:
        return "inconclusive", f"{variant} cannot be judged against {control}: {_absence(contest)}"
    change, direction = _change(pairs, contest.level), contest.direction(pairs)
    if direction < 0:
        return "worse", f"{variant} is worse than {control}: {change}"
    if direction == 0:
        return "inconclusive", f"{variant} is not shown to differ from {control}: {change}"
    if doubt := next(_doubts(contest), None):
        return "inconclusive", f"{variant} is not shown to beat {control}: {change}, but {doubt}"
    guards = "motion and sharpness pass their guards" + ("" if pairs.one_seed else " in every seed")
    return "better", f"{variant} {_claim(contest)}: {change}, and {guards}"


def _claim(contest: Contest) -> str:
    if contest.order_contrast:
        return f"learned the motion of the reference clips, compared with {contest.control}"
    if contest.primary.name in (HELDOUT_LOSS, FEATURE_DISTANCE):
        return f"is closer to the reference clips than {contest.control} is"
    return f"is better than {contest.control}"


def _failures(contest: Contest) -> Iterator[str]:
    for metric, checks in contest.checks.items():
        if failed := [check for check in checks if not check.passed]:
            worst = max(failed, key=lambda check: abs(check.effect))
            size, (low, high) = _share(worst.effect), worst.band
            band = (
                f"{_share(low)} to {_share(high)}" if high < math.inf else f"down to {_share(low)}"
            )
            seeds = f" in seed {worst.seed}" if len(checks) > 1 else ""
            others = f" ({len(failed)} of {len(checks)} seeds fail)" if len(failed) > 1 else ""
            yield (
                f"its {metric} differs from {contest.control}'s by {size}{seeds}, where the guard "
                f"allows {band}{others}"
            )


def _doubts(contest: Contest) -> Iterator[str]:
    """Reasons not to trust a gain."""
    for metric, checks in contest.checks.items():
        if unchecked := set(contest.deciding.effects) - {check.seed for check in checks}:
            where = f" for seed {min(unchecked)}" if checks else ""
            yield f"the {metric} guard has no scores to check{where}"
    # A model that ruins its hardest videos must not win on the average of the rest.
    for pairs in (contest.deciding, *(contest.pairs[metric] for metric in MARGINS)):
        control, contender = pairs.undefined
        if _too_many(contender - control, len(pairs.matched)):
            yield f"{pairs.criterion.label} is undefined for {contender} of its videos"
    # Nor may it hide them from the guard's median.
    if not contest.scores.has_reference:
        motion = np.concatenate(list(contest.pairs["motion"].effects.values()))
        frozen, thawed = int((motion < _FROZEN).sum()), int((motion > -_FROZEN).sum())
        if _too_many(frozen - thawed, len(motion)):
            yield f"{frozen} of its {len(motion)} videos hardly move"
    if (contrast := contest.order_contrast) and contest.direction(contrast) <= 0:
        yield (
            "it is not shown to gain more on the clips than on their frames in a wrong order, so "
            "it may have learned only their look"
        )


def _too_many(lost: int, videos: int) -> bool:
    return lost > max(1, MOST_LOST * videos)


def _absence(contest: Contest) -> str:
    name = contest.primary.name
    if contest.deciding.matched:
        return f"{contest.primary.label} is undefined in every pair of videos"
    if name == FEATURE_DISTANCE:
        return f"they have no distance to the reference clips, which the metric {name} would give"
    return f"they have no matched scores of {name}, and --metric names no other"


def _change(pairs: Pairs, level: float) -> str:
    """Such as "motion changes by −4% (95% interval −6% to −2%, over 3 training seeds)"."""
    typical = float(np.mean([control for _, _, control, _ in pairs.defined]))

    def spell(effect: float) -> str:
        if pairs.criterion.log_ratio:
            return _share(effect)
        return _percent(effect / typical) if typical > 0 else f"{effect:+.3g}".replace("-", "−")

    change = f"{pairs.criterion.label} changes by {spell(pairs.replicates.mean())}"
    interval = t_interval(pairs.replicates, level)
    if interval is None:
        return f"{change}, and one pair of videos gives no interval"
    low, high = map(spell, interval)
    over = f"{len(pairs.replicates)} {'prompts' if pairs.one_seed else 'training seeds'}"
    return f"{change} ({100 * level:.4g}% interval {low} to {high}, over {over})"


def _share(log_ratio: float) -> str:
    return _percent(math.expm1(min(log_ratio, 20)))


def _percent(share: float) -> str:
    """Two significant digits at least, so that a small change never reads as none."""
    text = f"{100 * share:+,.0f}" if abs(share) >= 0.1 else f"{100 * share:+.2g}"
    return f"{text}%".replace("-", "−") if share else "0%"
