"""Whether a gain on a tracking metric could come from videos that are only easier to track.

Overlays, borders, slowing and freezing all lower a tracker's error. Rather than look for each of
them, the verdict asks for what none of them gives: less wobble, with the action left as it was.
A table without `wobble` is asked for a gain beyond the motion and travel that were lost.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.criteria import SWERVE, TRAVEL, WOBBLE
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.statistics import t_interval
from motiontune.evaluation.comparison.table import BySeed

TRACKING = ("cycle_error", "cycle_delta", "survival")
"""How the name of a tracking metric ends, whichever tracker measured it."""
LEAST_STEADYING = math.log(0.9)
"""Wobble must always fall by this much."""
CLEAR_STEADYING = math.log(0.5)
"""A fall this large need not be compared with swerve, since blending frames gives less."""
LEAST_LEAD = math.log(0.95)
"""The ratio of wobble to swerve must be shown to fall by this much."""
LEAST_ACTION = 0.001
"""Videos with less `swerve` than this are too calm to show whether their action was smoothed."""
ONE_SIDED_LEVEL = 0.8
"""The upper end of an interval at this level is a one-sided bound at 90%."""
MOST_TRAVEL_CHANGE = math.log(1.25)
"""A fixed overlay shortens the tracked points' travel, and a scrolling one lengthens it."""
NEGLIGIBLE = 0.0003
"""This is added to both shares, since a ratio of two that are nearly zero means nothing."""


def only_easier_to_track(contest: Contest) -> Iterator[str]:
    if not contest.primary.name.endswith(TRACKING):
        return
    wobble, swerve, travel = (contest.pairs.get(name) for name in (WOBBLE, SWERVE, TRAVEL))
    if not (wobble and swerve and wobble.by_place.keys() & swerve.by_place.keys()):
        yield from _explained_by_moving_less(contest)
    elif (change := _padded(wobble).estimate) > LEAST_STEADYING:
        yield "its videos do not wobble much less, so they may only be easier to track"
    elif change > CLEAR_STEADYING and not _falls_more(wobble, swerve):
        yield "its videos may wobble less only because they are slower or smoothed"
    elif travel and travel.defined and abs(travel.estimate) > MOST_TRAVEL_CHANGE:
        yield f"its travel differs by {math.expm1(travel.estimate):+.0%}, which may explain that"


def _falls_more(wobble: Pairs, swerve: Pairs) -> bool:
    """Whether wobble is shown to fall by more than swerve does.

    Slowing, smoothing and hiding lower swerve at least as much as wobble. Steadying does not.
    """
    action = np.median([control for _, _, control, _ in swerve.defined])
    interval = t_interval(_padded(wobble).per(_padded(swerve)).replicates, ONE_SIDED_LEVEL)
    return bool(action >= LEAST_ACTION and interval and interval[1] < LEAST_LEAD)


def _padded(pairs: Pairs) -> Pairs:
    def pad(side: BySeed) -> BySeed:
        return {
            seed: {prompt: None if x is None else x + NEGLIGIBLE for prompt, x in prompts.items()}
            for seed, prompts in side.items()
        }

    return replace(pairs, control=pad(pairs.control), contender=pad(pairs.contender))


def _explained_by_moving_less(contest: Contest) -> Iterator[str]:
    """A video that loses a tenth of its motion or travel may lose a tenth of its errors with it.

    Where an interval shows the loss, the whole interval of the gain must exceed it. Asking that
    after every chance loss would sink honest gains.
    """
    deciding = contest.deciding
    control = float(np.mean([value for _, _, value, _ in deciding.defined]))
    errors = control if deciding.criterion.better == "lower" else abs(1 - control)
    surest = min(map(abs, deciding.interval(contest.level) or (0,)))
    for name, quantity in (("motion", "motion"), (TRAVEL, "travel")):
        if (pairs := contest.pairs.get(name)) and pairs.defined:
            lost, (_, high) = -math.expm1(pairs.estimate), pairs.interval() or (0, -math.inf)
            if (surest if high < 0 else abs(deciding.estimate)) <= lost * errors:
                yield f"it has {lost:.0%} less {quantity}, which may explain that"
