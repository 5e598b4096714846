"""The notes that go with a verdict. Each is given once, however many contenders it concerns."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.effects import Effect
from motiontune.evaluation.comparison.verdict.decision import GIVE_CLIPS, Verdict


def of_design(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """What this kind of comparison cannot show."""
    contests = [verdict.contest for verdict in verdicts]
    in_verdict = [verdict.reason for verdict in verdicts] == [GIVE_CLIPS]
    if any(contest.lacks_clips for contest in contests) and not in_verdict:
        yield GIVE_CLIPS
    if any(contest.is_screen for contest in contests):
        yield "Screens help to choose a setting, but confirm nothing. Test it again on other seeds."
    if any(contest.deciding.one_seed and not contest.is_screen for contest in contests):
        yield "With one training seed, a verdict is about these models alone, not about a method."


def of_scores(contests: Sequence[Contest], effects: Sequence[Effect]) -> Iterator[str]:
    """What is odd about the table, or was left out of it."""
    control = contests[0].control
    if repeats := contests[0].scores.repeats:
        yield f"Rows that repeat an earlier row count once: {repeats}."
    undefined, unmatched = Counter[str](), Counter[str]()
    for effect in effects:  # The union of counters keeps each side's greatest count.
        undefined |= {effect.variant: effect.undefined_contender, control: effect.undefined_control}
        unmatched |= {effect.variant: effect.unmatched}
    if undefined:
        metrics = (e.metric for e in effects if e.undefined_contender or e.undefined_control)
        yield (
            f"Pairs with an undefined value are left out: {', '.join(dict.fromkeys(metrics))} "
            f"({_by_side(undefined)})."
        )
    if unmatched:
        yield (
            "Videos that have no partner with the same seed and prompt are left out: "
            f"{_by_side(unmatched)}."
        )
    if constant := [contest.variant for contest in contests if _has_no_spread(contest)]:
        yield (
            f"An interval has no width, since there is the same effect every time for "
            f"{', '.join(constant)}. Check that the rows are not copies of one another."
        )


def _by_side(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} for {side}" for side, count in counts.items())


def _has_no_spread(contest: Contest) -> bool:
    replicates = contest.deciding.replicates
    return len(replicates) > 1 and bool(replicates.std() < 1e-9 * abs(replicates.mean()))
