"""The table of scores, `variant,seed,prompt,metric,value`, from which every verdict follows."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from motiontune.errors import InputError
from motiontune.files.tables import Table, read_table, write_table
from motiontune.progress import say

REFERENCE = "(reference)"
"""The variant that holds the scores of real clips."""

SCREEN = "screen:"
"""A variant whose name starts with this was run to choose a setting, and proves nothing yet."""

DRAW = re.compile(r" \[draw \d+\]$")
"""A prompt whose name ends like this is an earlier prompt's clip again, under other noise."""

MOST_DOMAINS = 16
OTHER = "(other)"
"""The domain given to a prompt without one, if other prompts have one."""

MOST_ROWS = 200_000
_LARGEST_VALUE = 1e100
_SUMMARY = re.compile(
    r"(mean|average|avg|median|(grand |sub)?total|sum|overall|mittelwert|summe|gesamt|moyenne"
    r"|somme|promedio|média|平均|合計|合计|итого)[.:]?",
    re.IGNORECASE,
)

BySeed: TypeAlias = Mapping[str, Mapping[str, float | None]]
"""Values by training seed, then by prompt."""


class Score(NamedTuple):
    variant: str
    seed: str
    """The training seed. Two variants are paired where it and the prompt are the same."""
    prompt: str
    metric: str
    value: float | None
    """None where the metric is undefined, as tracking is on a blank video."""


@dataclass(frozen=True)
class Scores:
    values: Mapping[str, Mapping[str, BySeed]]
    """By variant, then by metric, in the table's order."""
    repeats: int = 0
    """How many rows repeated an earlier one, and were ignored."""
    domains: Mapping[str, str] = field(default_factory=dict)
    """By prompt, from the optional column `domain`."""
    tuned_from: Mapping[str, str] = field(default_factory=dict)
    """For a fine-tune, the variant that it started from, from the optional column `tuned_from`."""

    def of(self, variant: str, metric: str) -> BySeed:
        return self.values.get(variant, {}).get(metric, {})

    @property
    def variants(self) -> list[str]:
        return [variant for variant in self.values if variant != REFERENCE]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(m for variant in self.variants for m in self.values[variant]))

    @property
    def has_reference(self) -> bool:
        return REFERENCE in self.values

    def only(self, prompts: Container[str]) -> "Scores":
        """The rows of these prompts, and every row of the reference clips."""
        kept = tabulate(r for r in self.rows() if r.prompt in prompts or r.variant == REFERENCE)
        values = {variant: kept.values.get(variant, {}) for variant in self.values}
        return Scores(values, tuned_from=self.tuned_from)

    def rows(self) -> list[Score]:
        return [
            Score(variant, seed, prompt, metric, value)
            for variant, metrics in self.values.items()
            for metric, seeds in metrics.items()
            for seed, prompts in seeds.items()
            for prompt, value in prompts.items()
        ]


def tabulate(rows: Iterable[Score]) -> Scores:
    values: dict[str, dict[str, dict[str, dict[str, float | None]]]] = {}
    repeats = 0
    for variant, seed, prompt, metric, value in rows:
        prompts = values.setdefault(variant, {}).setdefault(metric, {}).setdefault(seed, {})
        repeats += prompt in prompts
        if prompts.setdefault(prompt, value) != value:
            raise InputError(
                f"{variant} has two values of {metric} for seed {seed} and the prompt {prompt!r}: "
                f"{prompts[prompt]} and {value}. Remove one, or give each video its own prompt."
            )
    return Scores(values, repeats)


def grouped(prompts: Iterable[str], domains: Mapping[str, str]) -> dict[str, set[str]]:
    """Prompts by domain. It is empty for one domain, too many, or only one prompt in each."""
    groups = defaultdict(set)
    for prompt in prompts:
        groups[domains.get(prompt, OTHER)].add(prompt)
    useful = 1 < len(groups) <= MOST_DOMAINS and max(map(len, groups.values())) > 1
    return dict(sorted(groups.items())) if useful else {}


def read_scores(path: Path, known: Container[str] = ()) -> Scores:
    """Read and check a table. A name in `known` is never refused as a total or a misspelling."""
    table = read_table(path, Score._fields)
    if not 0 < len(table.rows) <= MOST_ROWS:
        raise InputError(
            f"{path} has {len(table.rows):,} rows of scores. It needs from 1 to {MOST_ROWS:,}."
        )
    rows = []
    spellings: dict[tuple[str, str], str] = {}
    for row, value in zip(table.rows, table.numbers("value"), strict=True):
        where = f"{path}, line {row.line}"
        if empty := [name for name in ("variant", "seed", "prompt", "metric") if not row[name]]:
            raise InputError(
                f"{where}: the {empty[0]} is empty. Fill it in on every row, or delete the row if "
                "it holds totals or units."
            )
        for name in ("variant", "seed", "prompt"):
            if row[name] not in known and _SUMMARY.fullmatch(row[name]):
                raise InputError(
                    f"{where}: the {name} {row[name]!r} looks like a summary of other rows. "
                    f"Delete the row, or give that {name} another name."
                )
        for name in ("variant", "metric"):
            first = spellings.setdefault((name, row[name].casefold().rstrip(".")), row[name])
            if first != row[name] and not (first in known and row[name] in known):
                raise InputError(
                    f"{where}: the {name} {row[name]!r} is {first!r} on an earlier line. Spell "
                    "them alike, or give them clearly different names."
                )
        if abs(value or 0) > _LARGEST_VALUE:
            raise InputError(f"{where}: {value:g} is too large. Leave an undefined value empty.")
        seed = re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", row["seed"])  # 007 and 7.0 are both 7
        rows.append(Score(row["variant"], seed, row["prompt"], row["metric"], value))
    tuned_from = {row["variant"]: row["tuned_from"] for row in table.rows if row["tuned_from"]}
    try:
        return replace(tabulate(rows), domains=_domains(table), tuned_from=tuned_from)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _domains(table: Table) -> dict[str, str]:
    domains: dict[str, str] = {}
    for row in table.rows:
        if row["domain"] and domains.setdefault(row["prompt"], row["domain"]) != row["domain"]:
            say(f"{table.path}, line {row.line}: this prompt has two domains, so none is used.")
            return {}
    return domains


def write_scores(
    path: Path,
    rows: Iterable[Score],
    domains: Mapping[str, str] | None = None,
    tuned_from: Mapping[str, str] | None = None,
) -> None:
    """An optional column is written only if it holds something."""
    optional = {"domain": ("prompt", domains), "tuned_from": ("variant", tuned_from)}
    used = {column: (key, values) for column, (key, values) in optional.items() if values}
    cells = ([*row, *(own.get(getattr(row, key)) for key, own in used.values())] for row in rows)
    write_table(path, [*Score._fields, *used], cells)
