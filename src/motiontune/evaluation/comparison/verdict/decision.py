"""From paired scores to a verdict: its outcome, a short headline, its figures and its reason.

A failed guard decides first. Otherwise the interval of the primary metric must exclude zero. Even
then a gain does not count if one domain gets worse, or if `doubts` finds a reason to distrust it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.verdict.doubts import doubts
from motiontune.evaluation.comparison.verdict.evidence import (
    absence,
    failed_guards,
    figures,
    primary_change,
    sentence,
)
from motiontune.evaluation.comparison.verdict.headlines import headline
from motiontune.progress import counted

Outcome: TypeAlias = Literal["better", "worse", "inconclusive", "guard failed"]

GIVE_CLIPS = (
    "Without clips of the motion, nothing shows whether it was learned. Give some that were not "
    "trained on, with --reference CLIPS."
)


@dataclass(frozen=True)
class Verdict:
    contest: Contest
    outcome: Outcome
    wording: str
    """The headline, with {variant}, {control} and {domains} still to be filled in."""
    reason: str = ""
    """What the figures alone do not explain."""
    domains: tuple[str, ...] = ()
    """The domains that decided the outcome, if only some of them did."""

    def headline(self, opening: str = "") -> str:
        sides = self.contest.variant, self.contest.control
        return headline(opening + self.wording, *sides, self.domains)

    @property
    def figures(self) -> str:
        return sentence(*figures(self.contest))

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, [self.headline(), self.figures, self.reason]))


def judge(contest: Contest) -> Verdict:
    return _judge_harm(contest) or _judge_gain(contest)


def _judge_harm(contest: Contest) -> Verdict | None:
    """The verdict if there is harm, over all prompts or in one domain. No gain outweighs it."""
    domains = contest.domains

    def find(outcome: Outcome, harm: str, test: Callable[[Contest], str | None]) -> Verdict | None:
        """`test` describes the harm in a clause, or returns None if there is no such harm."""
        found = {name: why for name, part in domains.items() if (why := test(part)) is not None}
        overall = test(contest)
        if overall is not None and len(found) in (0, len(domains)):
            return Verdict(contest, outcome, f"{{variant}} {harm}", sentence(overall))
        if not found:
            return None
        name, why = next(iter(found.items()))
        wording = f"{{variant}} {harm} in {{domains}}"
        return Verdict(contest, outcome, wording, sentence(f"in {name}", why), tuple(found))

    if verdict := find("guard failed", "fails a guard", _fails_guard):
        return verdict
    if not contest.deciding.defined:
        wording = "{variant} cannot be judged against {control}"
        return Verdict(contest, "inconclusive", wording, absence(contest))
    if _is_worse(contest) is not None:
        return Verdict(contest, "worse", "{variant} is worse than {control}")
    for harm, test in ("hardly moves", _stands_still), ("loses its videos", _loses_videos):
        if verdict := find("inconclusive", harm, test):
            return verdict
    if contest.lifted:
        wording = "{variant} changes the motion, and there are no clips to judge it against"
        return Verdict(contest, "inconclusive", wording, GIVE_CLIPS)
    worse = find("inconclusive", "is worse than {control}", _is_worse)
    return worse or find("inconclusive", "changes the motion", _changes_unjudged)


def _fails_guard(contest: Contest) -> str | None:
    return failed_guards(contest) if contest.fails(contest.checks) else None


def _is_worse(contest: Contest) -> str | None:
    """More motion is harder to track, so a worse score is ignored if motion is meant to change."""
    if contest.lifted or not contest.deciding.defined or contest.direction(contest.deciding) >= 0:
        return None
    return primary_change(contest)


def _stands_still(contest: Contest) -> str | None:
    return "its tracked points hardly travel" if contest.stands_still else None


def _loses_videos(contest: Contest) -> str | None:
    """Whether the contender has no score for half or more of the videos that the control has."""
    pairs = contest.deciding
    scored = sum(value is not None for own in pairs.control.values() for value in own.values())
    lost = scored - len(pairs.defined)
    if not lost or 2 * lost < scored:
        return None
    return f"{contest.primary.label} is missing or undefined for {lost} of {scored} videos"


def _changes_unjudged(contest: Contest) -> str | None:
    return ", ".join(figures(contest)) if contest.lifted else None


def _judge_gain(contest: Contest) -> Verdict:
    if missed := failed_guards(contest):
        wording = "{variant} misses a guard, but by no more than luck explains"
        return Verdict(contest, "inconclusive", wording, sentence(missed))
    if contest.deciding.interval(contest.level) is None:
        return Verdict(contest, "inconclusive", "{variant} cannot be judged on so few videos")
    if contest.direction(contest.deciding) == 0:
        return Verdict(contest, "inconclusive", "{variant} is not shown to differ from {control}")
    if doubt := next(doubts(contest), None):
        reason = f"{contest.primary.title} improves, but {doubt}."
        return Verdict(contest, "inconclusive", "{variant} is not shown to beat {control}", reason)
    wording = "{variant} is better than {control}"
    if contest.order_contrast and (clips := contest.redrawn_clips):
        wording = f"{{variant}} learned the motion, judged on {counted(clips, 'clip')}"
    elif contest.order_contrast:
        wording = "{variant} learned the motion, compared with {control}"
    elif contest.asks_learned:
        wording = "{variant} is closer to the reference clips than {control} is"
    return Verdict(contest, "better", wording)
