"""The table to quote: each contender's change from the control, overall and in each domain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from motiontune.evaluation.comparison.changes import relative, spelled
from motiontune.evaluation.comparison.criteria import criterion
from motiontune.evaluation.comparison.effects import Effect, effects_of
from motiontune.evaluation.comparison.guards import MARGINS
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.verdict.decision import Outcome, Verdict
from motiontune.files.tables import aligned, write_table

ALL = "(all)"
_DOMAIN_COLUMN = 1
TEXT_COLUMNS = (0, _DOMAIN_COLUMN, 6)
"""The columns that hold words, and so are aligned to the left."""


@dataclass(frozen=True)
class Findings:
    """What the contests show, over all prompts or over those of one domain."""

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


@dataclass(frozen=True)
class Summary:
    control: str
    primary_metric: str
    overall: Findings
    domains: Mapping[str, Findings]

    @property
    def cells(self) -> list[list[str]]:
        """The header, then each contender's rows."""
        primary = f"{criterion(self.primary_metric).title} (95% interval)"
        guards = [criterion(name).title for name in MARGINS]
        rows = [["Contender", "Domain", "Prompts", primary, *guards, "Verdict"]]
        for variant, domain, found in self._parts():
            own = {e.metric: e for e in found.effects if e.variant == variant and e.pairs}
            deciding, (kept, asked) = own.get(self.primary_metric), found.prompts[variant]
            prompts = f"{kept} of {asked}" if kept < asked else str(kept)
            changes = [_with_interval(deciding), *(_with_passes(own.get(n)) for n in MARGINS)]
            rows.append([variant, domain, prompts, *changes, found.verdicts[variant]])
        return rows

    @property
    def columns(self) -> dict[int, bool]:
        """The columns of `cells` to show on a page or in a terminal, and whether each is text."""
        shown = (i for i in range(len(self.cells[0])) if self.domains or i != _DOMAIN_COLUMN)
        return {index: index in TEXT_COLUMNS for index in shown}

    @property
    def caption(self) -> str:
        over = " or ".join(sorted({effect.over for effect in self.overall.effects if effect.pairs}))
        text = f"Changes are from {self.control}, with intervals over {over or 'seeds'}. "
        text += "Beside each guard is the number of seeds in which it passed."
        if any(kept < asked for kept, asked in self.overall.prompts.values()):
            text += " Prompts are counted in the seed that has the most scores missing."
        if self.domains or len(self.overall.verdicts) > 1:
            text += " One of several rows could win by luck, so verdicts use wider intervals."
        if self.domains:
            text += " A domain that misses a guard by no more than luck explains is inconclusive."
        return " ".join(text.split())  # The control's name may hold a line break.

    def __str__(self) -> str:
        columns = self.columns
        rows = [[row[index] for index in columns] for row in self.cells]
        left = [place for place, words in enumerate(columns.values()) if words]
        return f"{aligned(rows, left)}\n{self.caption}"

    def write_csv(self, path: Path) -> None:
        """Write a row of plain numbers for each contender, domain and metric."""
        columns = "variant domain primary_verdict metric pairs control_mean contender_mean"
        columns += " pairing effect effect_low effect_high percent percent_low percent_high"
        rows = (
            [variant, domain, found.verdicts[variant], *_numbers(effect)]
            for variant, domain, found in self._parts()
            for effect in found.effects
            if effect.variant == variant
        )
        write_table(path, columns.split(), rows)

    def _parts(self) -> Iterator[tuple[str, str, Findings]]:
        for variant in self.overall.verdicts:
            for domain, found in (ALL, self.overall), *self.domains.items():
                yield variant, domain, found


def _prompts(pairs: Pairs) -> tuple[int, int]:
    counts = ((len(pairs.effects.get(seed, ())), len(own)) for seed, own in pairs.control.items())
    return min(counts, key=lambda count: count[0] - count[1], default=(0, 0))


def _with_interval(effect: Effect | None) -> str:
    if effect is None:
        return "–"
    change, *ends = _spelled(effect)
    return f"{change} ({' to '.join(ends) or 'no interval'})"


def _with_passes(effect: Effect | None) -> str:
    return f"{_spelled(effect)[0]} ({effect.guard_passes}/{len(effect.seeds)})" if effect else "–"


def _spelled(effect: Effect) -> list[str]:
    assert effect.mean is not None and effect.control_mean is not None
    spell = partial(spelled, log_ratio=effect.is_log_ratio, control_mean=effect.control_mean)
    return list(map(spell, (effect.mean, *(effect.interval or ()))))


def _numbers(effect: Effect) -> list[object]:
    raw = effect.mean, *(effect.interval or (None, None))
    shares = (
        None if value is None else relative(value, effect.is_log_ratio, effect.control_mean or 0)
        for value in raw
    )
    percents = [None if share is None else 100 * share for share in shares]
    means = effect.control_mean, effect.contender_mean
    return [effect.metric, effect.pairs, *means, effect.pairing, *raw, *percents]
