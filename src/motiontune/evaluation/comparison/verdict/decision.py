"""From paired scores to a verdict: its outcome, a short headline, its figures and its reason.

A guard that fails decides first. Otherwise the interval of the primary metric must exclude zero. A
gain is then still withheld if one domain pays for it, or if anything else leaves it in doubt.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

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

Outcome: TypeAlias = Literal["better", "worse", "inconclusive", "guard failed"]

GIVE_CLIPS = (
    "Without clips of the motion, nothing shows whether it was learned. Give some that were not "
    "trained on, with --reference CLIPS."
)


class Ruling(NamedTuple):
    outcome: Outcome
    wording: str
    """Of the headline, with the fields that `headline` fills."""
    reason: str = ""
    """What the figures alone do not explain."""
    domains: tuple[str, ...] = ()
    """The domains that decided, if some did and the others did not."""


@dataclass(frozen=True)
class Verdict:
    variant: str
    control: str
    ruling: Ruling
    figures: str

    @property
    def outcome(self) -> Outcome:
        return self.ruling.outcome

    def headline(self, opening: str = "") -> str:
        wording = opening + self.ruling.wording
        return headline(wording, self.variant, self.control, self.ruling.domains)

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, [self.headline(), self.figures, self.ruling.reason]))


def judge(contest: Contest, domains: Mapping[str, Contest] | None = None) -> Verdict:
    """`domains` holds the same contest over each domain's prompts alone."""
    ruling = _rule_on_harm(contest, domains or {}) or _rule_on_gain(contest)
    return Verdict(contest.variant, contest.control, ruling, sentence(*figures(contest)))


def _rule_on_harm(contest: Contest, domains: Mapping[str, Contest]) -> Ruling | None:
    """The first harm that shows, over all prompts or in any one domain. No gain outweighs it."""

    def find(outcome: Outcome, harm: str, reason: Callable[[Contest], str | None]) -> Ruling | None:
        """`reason` gives a clause, or None where there is no such harm."""
        found = {name: why for name, part in domains.items() if (why := reason(part)) is not None}
        overall = reason(contest)
        if overall is not None and len(found) in (0, len(domains)):
            return Ruling(outcome, f"{{variant}} {harm}", sentence(overall))
        if not found:
            return None
        name, why = next(iter(found.items()))
        wording = f"{{variant}} {harm} in {{domains}}"
        return Ruling(outcome, wording, sentence(f"in {name}", why), tuple(found))

    if ruling := find("guard failed", "fails a guard", _fails_guard):
        return ruling
    if not contest.deciding.defined:
        wording = "{variant} cannot be judged against {control}"
        return Ruling("inconclusive", wording, absence(contest))
    if _is_worse(contest) is not None:
        return Ruling("worse", "{variant} is worse than {control}")
    for harm, reason in ("hardly moves", _stands_still), ("loses its videos", _loses_videos):
        if ruling := find("inconclusive", harm, reason):
            return ruling
    if contest.lifted:
        wording = "{variant} changes the motion, and there are no clips to judge it against"
        return Ruling("inconclusive", wording, GIVE_CLIPS)
    worse = find("inconclusive", "is worse than {control}", _is_worse)
    return worse or find("inconclusive", "changes the motion", _changes_unjudged)


def _fails_guard(contest: Contest) -> str | None:
    return failed_guards(contest) if contest.fails(contest.checks) else None


def _is_worse(contest: Contest) -> str | None:
    """More motion is harder to track, so a loss means nothing once the guards are lifted."""
    if contest.lifted or not contest.deciding.defined or contest.direction(contest.deciding) >= 0:
        return None
    return primary_change(contest)


def _stands_still(contest: Contest) -> str | None:
    return "its tracked points hardly travel" if contest.stands_still else None


def _loses_videos(contest: Contest) -> str | None:
    """Half or more of those for which the control has a score."""
    pairs = contest.deciding
    scored = sum(value is not None for own in pairs.control.values() for value in own.values())
    lost = scored - len(pairs.defined)
    if not lost or 2 * lost < scored:
        return None
    return f"{contest.primary.label} is missing or undefined for {lost} of {scored} videos"


def _changes_unjudged(contest: Contest) -> str | None:
    return ", ".join(figures(contest)) if contest.lifted else None


def _rule_on_gain(contest: Contest) -> Ruling:
    if missed := failed_guards(contest):
        wording = "{variant} misses a guard, but by no more than luck explains"
        return Ruling("inconclusive", wording, sentence(missed))
    if contest.deciding.interval(contest.level) is None:
        return Ruling("inconclusive", "{variant} cannot be judged on so few videos")
    if contest.direction(contest.deciding) == 0:
        return Ruling("inconclusive", "{variant} is not shown to differ from {control}")
    if doubt := next(doubts(contest), None):
        reason = f"{contest.primary.title} improves, but {doubt}."
        return Ruling("inconclusive", "{variant} is not shown to beat {control}", reason)
    if contest.order_contrast:
        return Ruling("better", "{variant} learned the motion, compared with {control}")
    if contest.asks_learned:
        return Ruling("better", "{variant} is closer to the reference clips than {control} is")
    return Ruling("better", "{variant} is better than {control}")
