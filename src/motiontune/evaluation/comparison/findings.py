"""What the contests show, over all prompts or over those of each domain."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from motiontune.evaluation.comparison.contests import Contest, contests
from motiontune.evaluation.comparison.effects import Effect, effects_of
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.verdict.decision import Outcome, Verdict, judge

MOST_DOMAINS = 16
OTHER = "(other)"
"""The domain given to a prompt without one, if other prompts have one."""


@dataclass(frozen=True)
class Findings:
    verdicts: dict[str, Outcome]
    sentences: dict[str, str]
    """Each contender's headline, then its figures, then its reason."""
    reasons: dict[str, str]
    effects: list[Effect]
    prompts: dict[str, tuple[int, int]]
    """For each contender, the prompts scored and the prompts asked, in its least complete seed."""

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> Self:
        named = {verdict.contest.variant: verdict for verdict in verdicts}
        return cls(
            {name: verdict.outcome for name, verdict in named.items()},
            {name: verdict.sentence for name, verdict in named.items()},
            {name: verdict.reason for name, verdict in named.items()},
            [effect for verdict in verdicts for effect in effects_of(verdict.contest)],
            {name: _prompts(verdict.contest.deciding) for name, verdict in named.items()},
        )


def judge_all(contests: Sequence[Contest]) -> list[Verdict]:
    """The verdict on each contest of one table. Harm in any one domain can decide it."""
    parts = split_by_domain(contests[0])
    return [
        judge(contest, {domain: own[contest.variant] for domain, own in parts.items()})
        for contest in contests
    ]


def by_domain(contest: Contest) -> dict[str, Findings]:
    """Every contender of `contest`'s table, judged again on each domain's prompts alone."""
    parts = split_by_domain(contest)
    return {domain: Findings.of(list(map(judge, own.values()))) for domain, own in parts.items()}


def split_by_domain(contest: Contest) -> dict[str, dict[str, Contest]]:
    """The contests of `contest`'s table, by domain and then by contender."""
    scores, control, primary = contest.scores, contest.control, contest.primary
    asked = (prompt for own in scores.of(control, primary.name).values() for prompt in own)
    groups = grouped(asked, scores.domains)
    wholes = {whole.variant: whole for whole in contests(scores, control, primary)}
    return {
        domain: {
            part.variant: replace(part, whole=wholes[part.variant])
            for part in contests(scores.only(prompts), control, primary, len(groups))
        }
        for domain, prompts in groups.items()
    }


def grouped(prompts: Iterable[str], domains: Mapping[str, str]) -> dict[str, set[str]]:
    """Prompts by domain. It is empty for one domain, too many, or only one prompt in each."""
    groups = defaultdict(set)
    for prompt in prompts:
        groups[domains.get(prompt, OTHER)].add(prompt)
    useful = 1 < len(groups) <= MOST_DOMAINS and max(map(len, groups.values())) > 1
    return dict(sorted(groups.items())) if useful else {}


def _prompts(pairs: Pairs) -> tuple[int, int]:
    counts = ((len(pairs.effects.get(seed, ())), len(own)) for seed, own in pairs.control.items())
    return min(counts, key=lambda count: count[0] - count[1], default=(0, 0))
