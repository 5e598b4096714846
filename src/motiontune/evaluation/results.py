"""What `results.json` holds: the verdicts, every effect, and what a reader should bear in mind."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from motiontune.evaluation.contests import Contest
from motiontune.evaluation.effects import Effect
from motiontune.evaluation.findings import Findings, by_domain
from motiontune.evaluation.record import Record, Stored
from motiontune.evaluation.statistics import LEVEL
from motiontune.evaluation.summary import Summary
from motiontune.evaluation.verdicts import ONE_SEED, Outcome
from motiontune.progress import counted


class Results(Stored, frozen=True):
    headline: str
    """The result in one sentence."""
    verdicts: dict[str, Outcome]
    sentences: dict[str, str]
    best: str | None
    """Of the contenders that are better, the one with the greatest gain."""
    control: str
    primary_metric: str
    screen: bool
    """Whether every contender is a screen, which confirms nothing."""
    effects: list[Effect]
    prompts: dict[str, tuple[int, int]]
    """How many prompts count for each contender, and of how many, in the seed that lost most."""
    domains: dict[str, Findings]
    """The same for each domain's prompts alone, if there are several. They sway no verdict."""
    distances: dict[str, dict[str, float | None]]
    notes: list[str]
    hashes: dict[str, str]
    page: Path

    @property
    def summary(self) -> Summary:
        overall = Findings(self.verdicts, self.sentences, self.effects, self.prompts)
        return Summary(self.control, self.primary_metric, overall, self.domains)

    def __str__(self) -> str:
        each = [f"- {s}" for s in self.sentences.values()] if len(self.sentences) > 1 else []
        table = [f"\n{self.summary}\n"] if self.domains else []
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([self.headline, *each, *table, *notes, f"Open {self.page}"])


def conclude(contests: Sequence[Contest], record: Record, page: Path) -> Results:
    first, found = contests[0], Findings.of(contests)
    screen = all(contest.is_screen for contest in contests)
    rivals = [contest for contest in contests if contest.is_screen == screen]
    gains = {
        contest.variant: contest.primary.sign * contest.deciding.estimate
        for contest in rivals
        if found.verdicts[contest.variant] == "better"
    }
    winners = sorted(gains, key=lambda variant: -gains[variant])
    alone = len(contests) == 1
    return Results(
        headline=found.sentences[first.variant] if alone else _headline(rivals, winners),
        verdicts=found.verdicts,
        sentences=found.sentences,
        best=winners[0] if winners else None,
        control=first.control,
        primary_metric=first.primary.name,
        screen=screen,
        effects=found.effects,
        prompts=found.prompts,
        domains=by_domain(first, first.scores.domains),
        distances=record.distances,
        notes=[*record.notes, *record.revisions, *_notes(contests, found.effects)],
        hashes=record.hashes,
        page=page,
    )


def _headline(rivals: Sequence[Contest], winners: Sequence[str]) -> str:
    count, screen = len(rivals), rivals[0].is_screen
    among = f"Of {counted(count, 'screen' if screen else 'contender')},"
    against = f"{rivals[0].control} on {rivals[0].primary.label}"
    one_seed = any(c.deciding.one_seed for c in rivals if c.variant in winners or not winners)
    caveat = "; screens confirm nothing" if screen else ONE_SEED * one_seed
    if not any(contest.deciding.defined for contest in rivals):
        return f"{among} none can be judged against {against}, for want of its scores{caveat}."
    if not winners:
        return f"{among} none is shown to be better than {against}{caveat}."
    if len(winners) == 1:
        return f"{among} {winners[0]} is better than {against}{caveat}."
    return f"{among} {len(winners)} are better than {against}; {winners[0]} gains most{caveat}."


def _notes(contests: Sequence[Contest], effects: Sequence[Effect]) -> Iterator[str]:
    if any(contest.level > LEVEL for contest in contests):
        yield (
            "With several contenders, one could win by luck, so each verdict asks for a wider "
            "interval than 95% (Bonferroni's correction)."
        )
    if repeats := contests[0].scores.repeats:
        yield f"Rows that repeat an earlier row count once: {repeats}."
    for contest in contests:
        own = [effect for effect in effects if effect.variant == contest.variant]
        if undefined := [
            f"{e.metric} ({e.undefined_contender} for {e.variant}, {e.undefined_control} for "
            f"{contest.control})"
            for e in own
            if e.undefined_control or e.undefined_contender
        ]:
            yield f"Pairs with an undefined value are left out: {', '.join(undefined)}."
        if unmatched := max((effect.unmatched for effect in own), default=0):
            yield (
                f"Videos of {contest.variant} or {contest.control} that have no partner with the "
                f"same seed and prompt are left out: {unmatched}."
            )
        replicates = contest.deciding.replicates
        if len(replicates) > 1 and replicates.std() < 1e-9 * abs(replicates.mean()):
            yield (
                f"{contest.variant} has the same effect every time, so its interval has no width. "
                "Check that the rows are not copies of one another."
            )
