"""What `results.json` holds: the verdicts, every effect, and what a reader should bear in mind."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.effects import Effect
from motiontune.evaluation.comparison.record import ComparisonRecord, Harm, SideEffect, Stored
from motiontune.evaluation.comparison.summary import Findings, Summary
from motiontune.evaluation.comparison.verdict import caveats, harms
from motiontune.evaluation.comparison.verdict.decision import GIVE_CLIPS, Outcome, Verdict, judge
from motiontune.evaluation.comparison.verdict.evidence import figures_of_all, sentence
from motiontune.evaluation.comparison.verdict.headlines import headline
from motiontune.progress import counted


class Results(Stored, frozen=True):
    headline: str
    """The result in at most 15 words."""
    figures: str
    """One line of figures: for the contender that the headline names, or else their range."""
    verdicts: dict[str, Outcome]
    sentences: dict[str, str]
    """Each contender's own headline, then its figures, then its reason."""
    reasons: dict[str, str]
    """What each contender's figures alone do not explain, or nothing."""
    best: str | None
    """Of the contenders that are better, the one with the fewest flagged side effects and, among
    those, the greatest gain."""
    side_effects: dict[str, dict[Harm, SideEffect]] = Field(default_factory=dict)
    """For each run or LoRA, if the control is the base model. They change no verdict."""
    control: str
    primary_metric: str
    screen: bool
    """Whether every contender is a screen: a trial of one setting, which proves nothing yet."""
    effects: list[Effect]
    prompts: dict[str, tuple[int, int]]
    """For each contender, the prompts scored and the prompts asked, in its least complete seed."""
    domains: dict[str, Findings]
    """The verdicts and effects over each domain's prompts alone, if there are several domains."""
    distances: dict[str, dict[str, float | None]]
    notes: list[str]
    hashes: dict[str, str]
    page: Path

    @property
    def summary(self) -> Summary:
        overall = Findings(self.verdicts, self.sentences, self.reasons, self.effects, self.prompts)
        return Summary(self.control, self.primary_metric, overall, self.domains)

    @property
    def reason(self) -> str:
        """The reason for the verdict, if there is only one contender."""
        return next(iter(self.reasons.values())) if len(self.reasons) == 1 else ""

    @property
    def footnotes(self) -> list[str]:
        """Why some of several contenders are inconclusive: each reason once, after their names."""
        sharing = defaultdict(list)
        for variant, reason in self.reasons.items():
            said = reason in ("", self.reason, GIVE_CLIPS)  # GIVE_CLIPS is already in the notes.
            if self.verdicts[variant] == "inconclusive" and not said:
                sharing[reason].append(variant)
        return [f"{', '.join(names)}: {reason}" for reason, names in sharing.items()]

    def __str__(self) -> str:
        lines = [line for line in (self.headline, self.figures, self.reason) if line]
        if self.domains or len(self.verdicts) > 1:
            lines += ["", str(self.summary), *self.footnotes, ""]
        lines += harms.in_words(self.side_effects)
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes), f"Open {self.page}"])


def conclude(contests: Sequence[Contest], record: ComparisonRecord, page: Path) -> Results:
    first, verdicts = contests[0], [judge(contest) for contest in contests]
    found = Findings.of(verdicts)
    screen = all(contest.is_screen for contest in contests)
    rivals = [verdict for verdict in verdicts if verdict.contest.is_screen == screen]
    side_effects = {c.variant: record.side_effects.get(c.variant, {}) for c in contests}
    flags = {variant: harms.flagged(own) for variant, own in side_effects.items()}
    rivals.sort(key=lambda v: (len(flags[v.contest.variant]), -_gain(v.contest)))
    if len(contests) == 1:
        title, figures = verdicts[0].headline(), verdicts[0].figures
    else:
        title, named = _headline(rivals)
        span = sentence(*figures_of_all(contests))
        figures = f"{named.contest.variant}: {named.figures}" if named else span
    notes = [*record.notes, *record.revisions, *caveats.of_scores(contests, found.effects)]
    return Results(
        headline=harms.headline_of(rivals, flags) or title,
        figures=figures,
        **vars(found),
        best=next((v.contest.variant for v in rivals if v.outcome == "better"), None),
        side_effects={variant: own for variant, own in side_effects.items() if own},
        control=first.control,
        primary_metric=first.primary.name,
        screen=screen,
        domains={d: Findings.of([judge(c.domains[d]) for c in contests]) for d in first.domains},
        distances=record.distances,
        notes=list(dict.fromkeys([*notes, *caveats.of_design(verdicts)])),
        hashes=record.hashes,
        page=page,
    )


def _gain(contest: Contest) -> float:
    pairs = contest.deciding
    return contest.primary.sign * pairs.estimate if pairs.defined else -float("inf")


def _headline(verdicts: Sequence[Verdict]) -> tuple[str, Verdict | None]:
    """The headline for several contenders, given best first, and the verdict that it names."""
    first = verdicts[0].contest
    kind = "screen" if first.is_screen else "contender"
    among = f"Of {counted(len(verdicts), kind)}, "
    winners = [verdict for verdict in verdicts if verdict.outcome == "better"]
    if len(winners) == 1:
        return winners[0].headline(among), winners[0]
    if winners:
        claim = "learned the motion" if first.order_contrast else "are better than {control}"
        wording = f"{among}{len(winners)} {claim}, and {{variant}} gains most"
        return headline(wording, winners[0].contest.variant, first.control), winners[0]
    if held_back := next((verdict for verdict in verdicts if verdict.domains), None):
        return held_back.headline(f"No {kind} is better: "), held_back
    if changed := sum(verdict.reason == GIVE_CLIPS for verdict in verdicts):
        wording = f"{changed} changed the motion, with no clips to judge against"
    elif first.deciding.defined:
        wording = "none is shown to be better than {control}"
    else:
        wording = "none can be judged against {control}"
    return headline(among + wording, "", first.control), None
