"""Pairing a contender's scores with the control's, seed by seed and prompt by prompt.

The replicate is the training seed, never the video: prompts are repeated measurements of one
trained model. Only where there is a single seed do the prompts stand in, and what they show is
then about those two models alone.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from motiontune.errors import InputError
from motiontune.evaluation.criteria import Criterion
from motiontune.evaluation.statistics import Values
from motiontune.evaluation.table import BySeed

LARGEST_LOG_RATIO = math.log(1000)
"""A video that does not move at all counts as a thousandth of one that does."""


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
    def effects(self) -> Mapping[str, Values]:
        """By seed, each prompt's contender − control, or log(contender / control)."""
        effect = self._log_ratio if self.criterion.log_ratio else _difference
        effects: dict[str, list[float]] = {}
        for seed, _, control, contender in self.defined:
            effects.setdefault(seed, []).append(effect(contender, control))
        return {seed: np.array(values) for seed, values in effects.items()}

    @property
    def centre(self) -> Callable[..., Any]:
        """What makes one effect of a seed's prompts. A ratio's median ignores a wild prompt."""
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
    """Rounding error is no effect, however steady it is."""
    return 0.0 if math.isclose(value, other) else value - other


def _by_number(seed: str) -> tuple[int, str]:
    return len(seed), seed
