"""What the contests show, over all prompts or over those of each domain."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from motiontune.evaluation.contests import Contest, contests
from motiontune.evaluation.effects import Effect, effects_of
from motiontune.evaluation.pairs import Pairs
from motiontune.evaluation.verdicts import Outcome, judge

MOST_DOMAINS = 16
OTHER = "(other)"
"""The domain of prompts that have none, where others do."""


@dataclass(frozen=True)
class Findings:
    verdicts: dict[str, Outcome]
    sentences: dict[str, str]
    effects: list[Effect]
    prompts: dict[str, tuple[int, int]]
    """How many prompts count for each contender, and of how many, in the seed that lost most."""

    @classmethod
    def of(cls, contests: Sequence[Contest]) -> Self:
        verdicts = {contest.variant: judge(contest) for contest in contests}
        return cls(
            {variant: verdict.outcome for variant, verdict in verdicts.items()},
            {variant: verdict.sentence for variant, verdict in verdicts.items()},
            [effect for contest in contests for effect in effects_of(contest)],
            {contest.variant: _prompts(contest.deciding) for contest in contests},
        )


def by_domain(contest: Contest, domains: Mapping[str, str]) -> dict[str, Findings]:
    """Every contender of `contest`'s table, judged again on each domain's prompts alone."""
    scores, control, primary = contest.scores, contest.control, contest.primary
    asked = (prompt for own in scores.of(control, primary.name).values() for prompt in own)
    groups = grouped(asked, domains)
    wholes, found = {whole.variant: whole for whole in contests(scores, control, primary)}, {}
    for domain, prompts in groups.items():
        parts = contests(scores.only(prompts), control, primary, len(groups))
        found[domain] = Findings.of([replace(part, whole=wholes[part.variant]) for part in parts])
    return found


def grouped(prompts: Iterable[str], domains: Mapping[str, str]) -> dict[str, set[str]]:
    """Prompts by domain, or nothing where that is no grouping, as with a folder for each clip."""
    groups = defaultdict(set)
    for prompt in prompts:
        groups[domains.get(prompt, OTHER)].add(prompt)
    useful = 1 < len(groups) <= MOST_DOMAINS and max(map(len, groups.values())) > 1
    return dict(sorted(groups.items())) if useful else {}


def _prompts(pairs: Pairs) -> tuple[int, int]:
    counts = ((len(pairs.effects.get(seed, ())), len(own)) for seed, own in pairs.control.items())
    return min(counts, key=lambda count: count[0] - count[1], default=(0, 0))
