"""Side effects in words. They change the headline and which contender is best, but no verdict."""

from collections.abc import Mapping, Sequence

from motiontune.evaluation.comparison.record import Harm, SideEffect
from motiontune.evaluation.comparison.verdict.decision import Outcome, Verdict
from motiontune.evaluation.comparison.verdict.headlines import MOST_WORDS, headline
from motiontune.progress import counted

_CLAUSES: Mapping[Harm, str] = {
    "copying": "copies its clips' look",
    "forgetting": "changes other prompts",
}
_IN_SHORT: Mapping[Outcome, str] = {
    "better": "is better",
    "worse": "is worse",
    "guard failed": "fails a guard",
    "inconclusive": "shows no clear gain",
}


def flagged(effects: Mapping[Harm, SideEffect]) -> list[str]:
    """A clause for each harm that is flagged."""
    return [_CLAUSES[harm] for harm, effect in effects.items() if effect.flagged]


def in_words(side_effects: Mapping[str, Mapping[Harm, SideEffect]]) -> list[str]:
    """A line for each contender, such as "Side effects of run: copying 0.91 (flagged), …"."""
    lines = []
    for variant, own in side_effects.items():
        figures = ", ".join(f"{harm} {_figure(effect)}" for harm, effect in own.items())
        reasons = (effect.reason for effect in own.values() if effect.reason)
        lines.append(" ".join([f"Side effects of {variant}: {figures}.", *reasons]))
    return lines


def headline_of(verdicts: Sequence[Verdict], flags: Mapping[str, Sequence[str]]) -> str | None:
    """A headline that names a harm, or None if none is flagged.

    Args:
        verdicts: Those of the contenders, best first.
        flags: By contender, the clauses of `flagged`.
    """
    worst = max(verdicts, key=lambda verdict: len(flags[verdict.contest.variant]))
    best = next((verdict for verdict in verdicts if verdict.outcome == "better"), None)
    named = best if best and flags[best.contest.variant] else worst
    harmful = named.contest.variant
    if not (harms := " and ".join(flags[harmful])):
        return None
    among = f"Of {counted(len(verdicts), 'contender')}, "
    if len(verdicts) == 1:
        return headline(_alone(named, harms), harmful, named.contest.control)
    if best is None:
        return headline(f"No contender is better, and {{variant}} {harms}", harmful, "")
    if best is named:
        return headline(f"{among}{{variant}} is best, but {harms}", harmful, "")
    wording = f"{among}{{variant}} is best; {{control}} {harms}"
    return headline(wording, best.contest.variant, harmful)


def _alone(verdict: Verdict, harms: str) -> str:
    """The verdict's first clause and then its harms. If that is too long, its outcome stands in."""
    ending = f", {'but' if verdict.outcome == 'better' else 'and'} {harms}"
    wording = verdict.wording.partition(",")[0] + ending
    if verdict.domains or len(wording.split()) > MOST_WORDS:
        return f"{{variant}} {_IN_SHORT[verdict.outcome]}{ending}"
    return wording


def _figure(effect: SideEffect) -> str:
    if effect.value is None:
        return "not measured"
    return f"{effect.value:.2f} (flagged)" if effect.flagged else f"{effect.value:.2f}"
