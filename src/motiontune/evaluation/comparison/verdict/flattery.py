"""Whether a gain on a tracking metric could come from videos that are only easier to track.

Overlays, borders, slowing and freezing all lower a tracker's error. Rather than look for each of
them, the verdict asks for what none of them gives: less wobble, beyond the movement that was lost.
A table without `wobble` is asked for a gain beyond the motion and travel that were lost.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.criteria import MOVING_SHARE, TRAVEL, WOBBLE
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.table import BySeed

TRACKING = ("cycle_error", "cycle_delta", "survival")
"""How the name of a tracking metric ends, whichever tracker measured it."""
LEAST_STEADYING = math.log(0.8)
"""Wobble must fall by this much, and so must its ratio to the moving share."""
NEGLIGIBLE = 0.003
"""This is added to both shares, since a ratio of two that are nearly zero means nothing."""


def only_easier_to_track(contest: Contest) -> Iterator[str]:
    if not contest.primary.name.endswith(TRACKING):
        return
    wobble, moving = (contest.pairs.get(name) for name in (WOBBLE, MOVING_SHARE))
    if wobble and moving and wobble.by_place.keys() & moving.by_place.keys():
        yield from _no_steadier(_padded(wobble), _padded(moving))
    else:
        yield from _explained_by_moving_less(contest)


def _no_steadier(wobble: Pairs, moving: Pairs) -> Iterator[str]:
    """Both tests are needed: a moving overlay raises the moving share, and steadies nothing."""
    if wobble.estimate > LEAST_STEADYING:
        yield "its videos do not wobble much less, so they may only be easier to track"
    elif wobble.per(moving).estimate > LEAST_STEADYING:
        yield "less of its picture moves, which may explain that"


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
