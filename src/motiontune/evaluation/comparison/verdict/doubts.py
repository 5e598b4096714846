"""Reasons not to trust a gain that has passed the guards. These checks are not in the paper.

A guard is a median, so it misses harm to just under half of the videos. These checks look for such
harm, but allow for generated videos differing widely, in both directions, from prompt to prompt.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.criteria import MOTION_LOSS, TRAVEL
from motiontune.evaluation.comparison.guards import MARGINS, GuardCheck
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.verdict.flattery import only_easier_to_track

MOST_LOST = 0.1
"""A contender cannot win if this share more of its videos lack a score than the control's."""
RUINED = math.log(0.1)
"""A video this far below the floor of its band is frozen or smeared."""
UNLIKE = math.log(1.5)
"""Two videos whose ratio is this far from their seed's median are too different to compare."""
LEAST_KEPT = 0.5
"""The share of a gain that must remain without such pairs."""
LEAST_ON_FEW_CLIPS, LEAST_CONTRAST = 0.1, 0.5
"""On very few clips, the loss or the order contrast must fall by that share of the control's loss.

A LoRA of another motion can lower each by less.
"""
TRAVEL_MARGINS = (math.log(0.5), math.inf)


def doubts(contest: Contest) -> Iterator[str]:
    """Each doubt as a clause, to follow "The metric improves, but"."""
    for find in (_unguarded, _lost, _standing_still, _ruined, _gained_by_unlike_pairs, _only_look):
        yield from find(contest)
    if contest.whole:  # One bad video is tolerated, but not one in every domain.
        for find in (_unguarded, _lost, _ruined):
            yield from (f"over all domains {doubt}" for doubt in find(contest.whole))
    yield from _small_on_few_clips(contest)
    yield from only_easier_to_track(contest)


def _unguarded(contest: Contest) -> Iterator[str]:
    deciding = contest.deciding
    for metric in MARGINS:
        guard = contest.pairs[metric]
        if unchecked := deciding.effects.keys() - guard.effects.keys():
            where = f" for seed {min(unchecked)}" if guard.defined else ""
            yield f"the {metric} guard has no scores to check{where}"
        # If a seed has a single row, that row is its average, so its prompt need not match.
        bare = sum(
            len(deciding.effects[seed]) > 1
            for seed, _ in deciding.by_place.keys() - guard.by_place.keys()
        )
        if _too_many(bare, len(deciding.defined)):
            yield f"the {metric} guard has no scores for {bare} of {len(deciding.defined)} pairs"


def _lost(contest: Contest) -> Iterator[str]:
    """A model that fails on its hardest videos must not win on the average of the rest."""
    for pairs in (contest.deciding, *(contest.pairs[metric] for metric in MARGINS)):
        expected = sum(map(len, pairs.control.values()))
        control, contender = pairs.undefined
        lost = contender + expected - len(pairs.matched)
        if _too_many(lost - control, expected):
            yield f"{pairs.criterion.label} is missing or undefined for {lost} of {expected} videos"


def _standing_still(contest: Contest) -> Iterator[str]:
    """Flicker passes the motion guard, so the tracked points must travel too."""
    if checks := contest.travel_checks(TRAVEL_MARGINS):
        effects = contest.pairs[TRAVEL].effects
        if np.median(np.concatenate([effects[c.seed] - c.band[0] for c in checks])) < 0:
            yield f"its tracked points travel less than half as far as {contest.control}'s"


def _ruined(contest: Contest) -> Iterator[str]:
    for metric, checks, fault in (
        ("motion", contest.checks["motion"], "hardly move"),
        ("sharpness", contest.checks["sharpness"], "are smeared"),
        (TRAVEL, contest.travel_checks(TRAVEL_MARGINS), "hardly move"),
    ):
        if checks:
            pairs = contest.pairs[metric]
            below, above = _outliers(pairs, checks)
            if _too_many(below - above, len(pairs.defined)):
                yield f"{below} of its {len(pairs.defined)} videos {fault}"


def _outliers(pairs: Pairs, checks: Sequence[GuardCheck]) -> tuple[int, int]:
    """How many videos are ruined, and how many lie as far out on the other side."""
    below = above = 0
    for check in checks:
        effects, limit = pairs.effects[check.seed], check.band[0] + RUINED
        below += int((effects < limit).sum())
        above += int((effects > 2 * check.target - limit).sum())
    return below, above


def _gained_by_unlike_pairs(contest: Contest) -> Iterator[str]:
    """Half of the gain must remain without the pairs that differ widely in motion or sharpness."""
    if contest.asks_learned:
        return  # With reference clips, motion and sharpness are meant to change.
    deciding = contest.deciding
    unlike = {
        place
        for metric, checks in contest.checks.items()
        if metric != contest.primary.name
        for medians in [{check.seed: check.effect for check in checks}]
        for place, effect in contest.pairs[metric].by_place.items()
        if abs(effect - medians[place[0]]) > UNLIKE
    }
    kept = deciding.without(unlike)
    if not kept.defined or kept.estimate / deciding.estimate < LEAST_KEPT:
        yield (
            f"most of that comes from the {len(deciding.defined) - len(kept.defined)} of "
            f"{len(deciding.defined)} pairs that differ widely in motion or sharpness"
        )


def _only_look(contest: Contest) -> Iterator[str]:
    contrast, motion = contest.order_contrast, contest.pairs.get(MOTION_LOSS)
    if contrast and motion and contest.direction(motion) <= 0:
        yield "the motion loss is not shown to fall, so it may have learned only the clips' look"
    if contrast and contest.direction(contrast) <= 0:
        yield (
            "it is not shown to gain more on the clips than on their frames in a wrong order, so "
            "it may have learned only their look"
        )


def _small_on_few_clips(contest: Contest) -> Iterator[str]:
    """Draws of noise vary far less than clips do, so their interval passes a chance likeness."""
    control = np.mean([value for _, _, value, _ in contest.deciding.defined])
    contrast = contest.order_contrast.estimate if contest.order_contrast else 0
    gain = max(-contest.deciding.estimate / LEAST_ON_FEW_CLIPS, -contrast / LEAST_CONTRAST)
    if contest.redrawn_clips and gain < control:
        yield (
            f"by under {LEAST_ON_FEW_CLIPS:.0%}, which is too little to trust on so few clips. "
            "Give four or more that were not trained on, with --reference"
        )


def _too_many(lost: int, videos: int) -> bool:
    return lost > max(1, MOST_LOST * videos)
