"""The figures behind a verdict, in words."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from motiontune.evaluation.comparison.changes import spelled
from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.criteria import FEATURE_DISTANCE
from motiontune.evaluation.comparison.guards import MARGINS, GuardCheck
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.progress import counted


def sentence(*clauses: str) -> str:
    """Join the clauses into one sentence, or return "" if all are empty."""
    text = ", ".join(filter(None, clauses))
    return f"{text[0].upper()}{text[1:]}." if text else ""


def figures(contest: Contest) -> list[str]:
    """Such as "KLT cycle error −4% (95% interval −6% to −2%, 3 seeds)", then "motion +1%"."""
    changes = [primary_change(contest)] if contest.deciding.defined else []
    return [*changes, *_ranges([contest], MARGINS.keys() - {contest.primary.name})]


def figures_of_all(contests: Sequence[Contest]) -> list[str]:
    """Such as "KLT cycle error −4% to +2%", then "motion −1% to +8%"."""
    primary = contests[0].primary.name
    return [*_ranges(contests, [primary]), *_ranges(contests, MARGINS.keys() - {primary})]


def primary_change(contest: Contest) -> str:
    pairs = contest.deciding
    change = f"{pairs.criterion.label} {_spelled(pairs, pairs.estimate)}"
    interval = pairs.interval(contest.level)
    if interval is None:
        return f"{change} ({counted(len(pairs.defined), 'pair')}, no interval)"
    low, high = (_spelled(pairs, end) for end in interval)
    over = counted(len(pairs.replicates), "prompt" if pairs.one_seed else "seed")
    if clips := contest.redrawn_clips:
        over = f"{len(pairs.defined)} draws of noise on {counted(clips, 'clip')}"
    return f"{change} ({100 * contest.level:.4g}% interval {low} to {high}, {over})"


def failed_guards(contest: Contest) -> str:
    """A clause for each guard that some seed misses, or "" if all pass."""
    clauses = []
    for metric, checks in contest.checks.items():
        if failed := [check for check in checks if not check.passed]:
            worst = max(failed, key=lambda check: abs(check.effect))
            size, band = _size_and_band(worst)
            seeds = f" in seed {worst.seed}" if len(checks) > 1 else ""
            others = f" ({len(failed)} of {len(checks)} seeds fail)" if len(failed) > 1 else ""
            clauses.append(
                f"its {metric} differs from {contest.control}'s by {size}{seeds}, where the guard "
                f"allows {band}{others}"
            )
    return "; ".join(clauses)


def absence(contest: Contest) -> str:
    """Why the primary metric has no pair of scores."""
    name = contest.primary.name
    if contest.deciding.matched:
        return f"{contest.primary.title} is undefined in every pair of videos."
    if name == FEATURE_DISTANCE:
        return f"There is no distance to the reference clips, which the metric {name} would give."
    return f"There are no matched scores of {name}. Choose another metric with --metric."


def _ranges(contests: Sequence[Contest], metrics: Iterable[str]) -> Iterator[str]:
    """Each metric's least and greatest change among the contenders, or just one if they agree."""
    for metric in sorted(metrics):
        if scored := [c.pairs[metric] for c in contests if c.pairs[metric].defined]:
            scored.sort(key=lambda pairs: pairs.estimate)
            ends = dict.fromkeys(_spelled(p, p.estimate) for p in (scored[0], scored[-1]))
            yield f"{scored[0].criterion.label} {' to '.join(ends)}"


def _spelled(pairs: Pairs, effect: float) -> str:
    control_mean = float(np.mean([control for _, _, control, _ in pairs.defined]))
    return spelled(effect, pairs.criterion.log_ratio, control_mean)


def _size_and_band(check: GuardCheck) -> tuple[str, str]:
    """The effect and its band as text, with enough decimals to tell the effect from the limit."""
    for decimals in range(6):
        ratios = check.effect, *check.band
        size, low, high = (spelled(ratio, log_ratio=True, decimals=decimals) for ratio in ratios)
        if size not in (low, high):
            break
    return size, f"{low} to {high}" if check.band[1] < math.inf else f"down to {low}"
