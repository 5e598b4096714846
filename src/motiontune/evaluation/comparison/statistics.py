"""Intervals and tests, as plain functions. Each interval is two-sided."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from motiontune.randomness import rng

Interval: TypeAlias = tuple[float, float]
Values: TypeAlias = NDArray[np.float64]

LEVEL = 0.95
BOOTSTRAP_DRAWS = 10_000
_BOOTSTRAP_VALUES = 2 * 10**7
"""A large table gets fewer draws, so that they hold about this many values in all."""


def t_interval(replicates: Values, level: float = LEVEL) -> Interval | None:
    """mean ± t_{n−1} · s / √n, or None for fewer than two replicates."""
    count = len(replicates)
    if count < 2:
        return None
    reach = special.stdtrit(count - 1, (1 + level) / 2) * replicates.std(ddof=1) / np.sqrt(count)
    return float(replicates.mean() - reach), float(replicates.mean() + reach)


def median_reach(groups: Collection[Values], level: float) -> float:
    """The margin of error of a group's median: t · s · √(π / 2n), or ∞ if no group has two values.

    s is the standard deviation within groups, pooled, and n is their mean size.
    """
    residuals = np.concatenate([group - group.mean() for group in groups])
    if not (freedom := len(residuals) - len(groups)):
        return np.inf
    variance = residuals @ residuals / freedom * np.pi / 2 * len(groups) / len(residuals)
    return float(special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance))


def median_interval(values: Values, level: float = LEVEL) -> Interval | None:
    """The exact interval for the median, or None for too few values: five or fewer, at 95%.

    It runs from the k-th smallest value to the k-th largest, for the greatest k with
    P(Binomial(n, ½) < k) ≤ (1 − level) / 2.
    """
    count, ordered = len(values), np.sort(values)
    k = int((special.bdtr(np.arange(count), count, 0.5) <= (1 - level) / 2).sum())
    return (float(ordered[k - 1]), float(ordered[-k])) if k else None


def bootstrap_interval(seeds: Sequence[Values], centre: Callable[..., Any]) -> Interval | None:
    """The percentile interval of the mean over seeds of `centre(prompts)`.

    Each draw resamples the seeds, and then the prompts within every seed drawn.
    """
    count = sum(map(len, seeds))
    if count < 2:
        return None
    generator = rng(0, "bootstrap")
    draws = int(np.clip(_BOOTSTRAP_VALUES // count, 200, BOOTSTRAP_DRAWS))
    drawn = generator.integers(len(seeds), size=(draws, len(seeds)))
    centres = np.empty(drawn.shape)
    for index, prompts in enumerate(seeds):
        places = drawn == index
        centres[places] = centre(generator.choice(prompts, (places.sum(), len(prompts))), axis=1)
    low, high = np.quantile(centres.mean(axis=1), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def sign_test(gains: Values) -> float:
    """The chance of at least this many positive gains from a fair coin. Ties are left out."""
    wins, trials = int((gains > 0).sum()), int((gains != 0).sum())
    return float(special.bdtrc(wins - 1, trials, 0.5)) if wins else 1.0


def binomial_interval(wins: int, trials: int, level: float = LEVEL) -> Interval:
    """The exact (Clopper–Pearson) interval for the chance of a win."""
    tail = (1 - level) / 2
    low = special.betaincinv(wins, trials - wins + 1, tail) if wins else 0.0
    high = special.betaincinv(wins + 1, trials - wins, 1 - tail) if wins < trials else 1.0
    return float(low), float(high)


def shared_level(verdicts: int) -> float:
    """Bonferroni's confidence level, at which several verdicts together err as rarely as one."""
    return 1 - (1 - LEVEL) / verdicts
