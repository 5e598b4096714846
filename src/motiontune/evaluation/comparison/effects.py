"""Everything that is reported about one metric of one contender."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.statistics import Interval, bootstrap_interval, sign_test


@dataclass(frozen=True)
class Effect:
    """A figure that cannot be computed, such as an interval from one video, is None."""

    variant: str
    metric: str
    pairing: Literal["difference", "log ratio"]
    """Contender − control, averaged over prompts, or log(contender / control), by its median."""
    seeds: list[str]
    per_seed: list[float]
    mean: float | None
    sd: float | None
    """The sample standard deviation of `per_seed`."""
    over: Literal["seeds", "prompts"]
    """What the intervals and the sign test treat as independent samples."""
    t_interval: Interval | None
    median_interval: Interval | None
    """Takes the place of the t interval for a log ratio over the prompts of one seed."""
    bootstrap_interval: Interval | None
    sign_p: float | None
    """The exact one-sided p-value for a gain, or None if neither direction is better."""
    guard_passes: int | None
    """In how many seeds this metric's guard passed, if it has a guard."""
    control_mean: float | None
    contender_mean: float | None
    pairs: int
    undefined_control: int
    undefined_contender: int
    unmatched: int

    @property
    def is_log_ratio(self) -> bool:
        return self.pairing == "log ratio"

    @property
    def interval(self) -> Interval | None:
        return self.t_interval or self.median_interval

    def cells(self) -> dict[str, object]:
        """Its row of `effects.csv`."""
        cells = asdict(self)
        cells["per_seed"] = "; ".join(
            f"seed {seed}: {value:.6g}"
            for seed, value in zip(cells.pop("seeds"), self.per_seed, strict=True)
        )
        for name in ("t", "median", "bootstrap"):
            ends = cells.pop(f"{name}_interval") or (None, None)
            cells[f"{name}_low"], cells[f"{name}_high"] = ends
        return cells


def effects_of(contest: Contest) -> list[Effect]:
    return [_effect(contest, pairs) for pairs in contest.pairs.values() if pairs.contender]


def _effect(contest: Contest, pairs: Pairs) -> Effect:
    criterion, per_seed = pairs.criterion, pairs.per_seed
    checks = contest.checks.get(criterion.name)
    return Effect(
        variant=contest.variant,
        metric=criterion.name,
        pairing="log ratio" if criterion.log_ratio else "difference",
        seeds=list(pairs.effects),
        per_seed=per_seed.tolist(),
        mean=_mean(per_seed.tolist()),
        sd=float(per_seed.std(ddof=1)) if len(per_seed) > 1 else None,
        over="prompts" if pairs.one_seed else "seeds",
        t_interval=None if pairs.of_median else pairs.interval(),
        median_interval=pairs.interval() if pairs.of_median else None,
        bootstrap_interval=bootstrap_interval(list(pairs.effects.values()), pairs.centre),
        sign_p=sign_test(criterion.sign * pairs.replicates)
        if criterion.sign and pairs.defined
        else None,
        guard_passes=None if checks is None else sum(check.passed for check in checks),
        control_mean=_mean([control for _, _, control, _ in pairs.defined]),
        contender_mean=_mean([contender for *_, contender in pairs.defined]),
        pairs=len(pairs.defined),
        undefined_control=pairs.undefined[0],
        undefined_contender=pairs.undefined[1],
        unmatched=pairs.unmatched,
    )


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
