"""The guards. A still or smeared video is easy to track, so a gain counts only if they pass.

In each seed, the median over prompts of log(contender / control) must lie in a band. `MARGINS` are
the bands of AcrossVAM2.0. We widen them in two cases, where the motion is meant to change:

- With reference clips, the contender may be as far from the clips as the control is, plus the
  sampling error of the median.
- Without clips, `LIFTED_MARGINS` apply, which fail only a frozen or smeared contender.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from motiontune.evaluation.comparison.criteria import SWERVE, TRAVEL, WOBBLE
from motiontune.evaluation.comparison.pairs import Pairs, log_ratio
from motiontune.evaluation.comparison.statistics import Interval, Values, median_reach
from motiontune.evaluation.comparison.table import BySeed

MARGINS: Mapping[str, Interval] = {
    "motion": (math.log(0.9), math.log(1.1)),
    "sharpness": (math.log(0.95), math.inf),
}
NOT_FROZEN = (math.log(0.25), math.inf)
NOT_SMEARED = (math.log(0.8), math.inf)
"""This allows a little blur, since videos with more motion are softer, as real clips are."""
LIFTED_MARGINS: Mapping[str, Interval] = {"motion": NOT_FROZEN, "sharpness": NOT_SMEARED}
WATCHED = (*MARGINS, TRAVEL, WOBBLE, SWERVE)
"""These are always scored, since every verdict checks them."""
MOST_LUCK = math.log(1.25)
NEVER_LUCK = math.log(3)
"""Missing a band by this much is never put down to luck, however few or varied the videos are."""
_ROUNDING = 1e-12


@dataclass(frozen=True)
class GuardCheck:
    """One guard in one seed. The effect and the band are log ratios to the control."""

    seed: str
    effect: float
    band: Interval
    target: float
    """The effect that would match the reference clips, or 0 without them."""

    @property
    def passed(self) -> bool:
        return self.band[0] - _ROUNDING <= self.effect <= self.band[1] + _ROUNDING


def check_guard(
    pairs: Pairs, reference: BySeed, margins: Interval, new_scenes: bool = False
) -> list[GuardCheck]:
    """The check of each seed that has a value.

    Args:
        new_scenes: Whether to widen the band by the sampling error. A `reference` implies it.
    """
    low, high = margins
    checks = []
    for seed, effect in zip(pairs.effects, pairs.per_seed, strict=True):
        # |offset + effect| ≤ |offset|, give or take the margins.
        offset = _offset(pairs.control[seed], reference)
        reach = abs(offset) + (_luck(pairs.effects[seed]) if reference or new_scenes else 0)
        band = low - reach - offset, high + reach - offset
        checks.append(GuardCheck(seed, float(effect), band, -offset))
    return checks


def beyond_luck(pairs: Pairs, checks: Sequence[GuardCheck], level: float) -> bool:
    """Whether one seed, or the mean of the seeds, misses the band by more than luck explains.

    Each seed is another chance to miss by luck, so the test of one seed is stricter than `level`.
    """
    if all(check.passed for check in checks):
        return False
    of_mean, of_one = (
        min(median_reach(pairs.effects.values(), 1 - (1 - level) / chances), NEVER_LUCK)
        for chances in (1, len(checks))
    )
    misses = np.array([(c.band[0] - c.effect, c.effect - c.band[1]) for c in checks])
    mean_miss = misses.mean(axis=0).max() * math.sqrt(len(checks))
    return bool(misses.max() > of_one or mean_miss > of_mean)


def _luck(effects: Values) -> float:
    """Two standard errors of the median, up to `MOST_LUCK`.

    From the same noise, a model that has learned new clips generates different scenes from the
    control's. With a dozen prompts, that alone moves the median by more than the margins.
    """
    return min(2 * float(effects.std()) * math.sqrt(math.pi / 2 / len(effects)), MOST_LUCK)


def _offset(control: Mapping[str, float | None], reference: BySeed) -> float:
    """The median of log(control / reference), or 0 with no reference.

    A prompt that has no reference clip of its own is compared with the median clip.
    """
    clips = {p: v for prompts in reference.values() for p, v in prompts.items() if v is not None}
    if not clips:
        return 0.0
    typical = float(np.median(list(clips.values())))
    ratios = [log_ratio(v, clips.get(p, typical)) for p, v in control.items() if v is not None]
    return float(np.median(ratios))
