"""Pairing a contender's scores with the control's, seed by seed and prompt by prompt.

Intervals are taken over training seeds, which are the independent samples (the replicates). Prompts
only measure one trained model again and again. With a single seed, intervals are taken over prompts
instead, and the result is then about those two models and not about how they were trained.
"""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from motiontune.errors import InputError
from motiontune.evaluation.comparison.criteria import Criterion
from motiontune.evaluation.comparison.statistics import (
    LEVEL,
    Interval,
    Values,
    median_interval,
    t_interval,
)
from motiontune.evaluation.comparison.table import BySeed

Place: TypeAlias = tuple[str, str]
"""A seed and a prompt."""

LARGEST_LOG_RATIO = math.log(1000)
"""Ratios are capped at 1000 either way, so that a value of 0 gives a finite logarithm."""


@dataclass(frozen=True)
class Pairs:
    """One metric of one contender against the control."""

    criterion: Criterion
    control: BySeed
    contender: BySeed

    @cached_property
    def matched(self) -> list[tuple[str, str, float | None, float | None]]:
        """Seed, prompt, control's value and contender's value, wherever both have a row."""
        return [
            (seed, prompt, self.control[seed][prompt], self.contender[seed][prompt])
            for seed in sorted(self.control.keys() & self.contender.keys(), key=_by_number)
            for prompt in sorted(self.control[seed].keys() & self.contender[seed].keys())
        ]

    @cached_property
    def defined(self) -> list[tuple[str, str, float, float]]:
        return [(s, p, a, b) for s, p, a, b in self.matched if a is not None and b is not None]

    @cached_property
    def by_place(self) -> Mapping[Place, float]:
        """Each pair's contender − control, or log(contender / control)."""
        effect = self._log_ratio if self.criterion.log_ratio else _difference
        return {(seed, prompt): effect(b, a) for seed, prompt, a, b in self.defined}

    @cached_property
    def effects(self) -> Mapping[str, Values]:
        """The values of `by_place`, grouped by seed."""
        effects: dict[str, list[float]] = {}
        for (seed, _), effect in self.by_place.items():
            effects.setdefault(seed, []).append(effect)
        return {seed: np.array(values) for seed, values in effects.items()}

    @property
    def centre(self) -> Callable[..., Any]:
        """How to average a seed's prompts. Ratios take the median, which ignores an outlier."""
        return np.median if self.criterion.log_ratio else np.mean

    @cached_property
    def per_seed(self) -> Values:
        return np.array([self.centre(effects) for effects in self.effects.values()])

    @property
    def one_seed(self) -> bool:
        return len(self.effects) == 1

    @property
    def replicates(self) -> Values:
        return next(iter(self.effects.values())) if self.one_seed else self.per_seed

    @property
    def estimate(self) -> float:
        return float(self.per_seed.mean())

    @property
    def of_median(self) -> bool:
        """Whether the estimate is a median over prompts, to which a t interval does not apply."""
        return self.one_seed and self.criterion.log_ratio

    def interval(self, level: float = LEVEL) -> Interval | None:
        return (median_interval if self.of_median else t_interval)(self.replicates, level)

    def without(self, places: Container[Place]) -> Self:
        kept = {
            seed: {p: value for p, value in prompts.items() if (seed, p) not in places}
            for seed, prompts in self.control.items()
        }
        return replace(self, control=kept)

    def per(self, other: "Pairs") -> Self:
        """Each video's value divided by its value in `other`, which must be positive."""
        control: dict[str, dict[str, float]] = {}
        contender: dict[str, dict[str, float]] = {}
        divisors = {(seed, prompt): (a, b) for seed, prompt, a, b in other.defined}
        for seed, prompt, a, b in self.defined:
            if divisor := divisors.get((seed, prompt)):
                control.setdefault(seed, {})[prompt] = a / divisor[0]
                contender.setdefault(seed, {})[prompt] = b / divisor[1]
        return replace(self, control=control, contender=contender)

    @property
    def unmatched(self) -> int:
        """Rows of either side that have no partner."""
        rows = sum(
            len(prompts) for side in (self.control, self.contender) for prompts in side.values()
        )
        return rows - 2 * len(self.matched)

    @property
    def undefined(self) -> tuple[int, int]:
        """How many matched values are undefined for the control, and for the contender."""
        control = sum(value is None for _, _, value, _ in self.matched)
        return control, sum(value is None for *_, value in self.matched)

    def _log_ratio(self, value: float, other: float) -> float:
        if min(value, other) < 0:
            raise InputError(
                f"The table has {min(value, other):g} for {self.criterion.name}, which cannot be "
                "negative. Give each video's own value, not a difference or a logarithm."
            )
        return log_ratio(value, other)


def log_ratio(value: float, other: float) -> float:
    if not _difference(value, other):
        return 0.0
    if min(value, other) <= max(value, other) * math.exp(-LARGEST_LOG_RATIO):
        return math.copysign(LARGEST_LOG_RATIO, value - other)
    return math.log(value / other)


def _difference(value: float, other: float) -> float:
    """A difference as small as rounding error counts as 0, or it could look like a steady gain."""
    return 0.0 if math.isclose(value, other) else value - other


def _by_number(seed: str) -> tuple[int, str]:
    return len(seed), seed
