"""Tables: CSV and TSV as spreadsheets in any country save them, and text for people to read."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from motiontune.errors import InputError
from motiontune.files.storage import read_text, write_text

_DELIMITERS = ",;\t|"
_DECIMAL_MARKS = {",": ".", ";": ","}
"""The decimal mark of the spreadsheets that save with each delimiter."""
_HEADER_WITHIN = 50
"""Rows of titles and notes that may stand above the column names."""
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_MISSING = frozenset({"", "-", "—", "na", "n/a", "#n/a", "nan", "none", "null"})


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """The text of each cell, under its column's name as `column_name` spells it."""

    def __getitem__(self, column: str) -> str:
        """The cell's text, or "" if the table has no such column."""
        return self.cells.get(column, "")

    def has(self, column: str) -> bool:
        """Whether the cell holds a value, rather than nothing or a mark such as `NaN`."""
        return self[column].lower() not in _MISSING


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    delimiter: str = ","
    unit: str = "line"
    """The word for `Row.line` in a message: "line", or "entry" in a JSON file."""

    def where(self, row: Row) -> str:
        """The file and the line of a row, to begin a message."""
        return f"{self.path}, {self.unit} {row.line}"

    def numbers(self, column: str) -> list[float | None]:
        return list(map(self.number_reader(column), self.rows))

    def number_reader(self, column: str, like: Sequence[str] = ()) -> Callable[[Row], float | None]:
        """A function that reads a row's number in `column`, and gives None for an empty cell.

        `1.234` could be a fraction or over a thousand. The other cells of `column`, and of the
        columns in `like`, decide which mark is the decimal one. If they cannot, the delimiter
        decides, or else the number is refused.
        """
        others = map(possible_numbers, {row[name] for row in self.rows for name in (column, *like)})
        marks = {mark for found in others if len(found) == 1 for mark in found}
        return lambda row: self._number(row, column, marks)

    def _number(self, row: Row, column: str, marks: set[str]) -> float | None:
        if not row.has(column):
            return None
        text = row[column]
        found = possible_numbers(text)
        values = sorted(set(found.values()))
        where = f"{self.where(row)}: the {column} {text[:40]!r}"
        if not values:
            raise InputError(f"{where} is not a finite number. Write it like 12.5, or clear it.")
        if len(values) == 1:
            return values[0]
        if len(marks) == 1:
            return found[next(iter(marks))]
        usual = _DECIMAL_MARKS.get(self.delimiter)
        if not marks and usual and usual in text:
            return found[usual]
        raise InputError(
            f"{where} could be {values[0]:g} or {values[1]:g}. Write numbers without a thousands "
            "separator, and give this one a further decimal place if it is a fraction."
        )


def column_name(text: str) -> str:
    """`"Video Path "` as `"video_path"`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


def read_table(path: Path, required: Sequence[str | Sequence[str]]) -> Table:
    """Read a table whose header holds each `required` column, or one of each group of synonyms.

    The delimiter is found from the header, and rows above the header are ignored. Cells lose their
    outer spaces, and empty rows are skipped.
    """
    text = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", read_text(path)))
    text = re.sub("[\xa0\u202f]", " ", text)  # No-break spaces.
    text = re.sub(r"(?m)\A\s*```\w*$|^```\s*\Z", "", text)  # Pasted from Markdown.
    groups = [[need] if isinstance(need, str) else list(need) for need in required]
    delimiter, header_line, names = _find_header(path, text, groups)
    wanted = {name for group in groups for name in group}
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Remove or rename one.")
    last = max(index for index, name in enumerate(names) if name)
    rows = []
    for line, cells in _records(path, text, delimiter, skip=header_line):
        if any(cells[last + 1 :]):
            raise InputError(
                f"{path}, line {line}: there are more cells than columns. Put quotes around any "
                f"text or number that holds {delimiter!r}."
            )
        if any(cells) and list(map(column_name, cells[: last + 1])) != names[: last + 1]:
            named = zip_longest(names[: last + 1], cells[: last + 1], fillvalue="")
            rows.append(Row(line, {name: _unescaped(cell) for name, cell in named if name}))
    return Table(path, tuple(filter(None, names)), tuple(rows), delimiter)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no text runs as a formula, and which `read_table` reads back."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([_escaped(cell) for cell in row] for row in (columns, *rows))
    text = buffer.getvalue()
    # Excel needs the byte-order mark to read anything but ASCII.
    write_text(path, text if text.isascii() else "\ufeff" + text)


def abridged(items: Sequence[str], most: int, rest: str = "and {} more") -> list[str]:
    """The first `most` items. If there are more, `rest` follows, with their count filled in."""
    return [*items[:most], rest.format(len(items) - most)] if len(items) > most else list(items)


def aligned(rows: Sequence[Sequence[str]], left: Container[int]) -> str:
    """Rows for a terminal. Columns are aligned to the right, except those numbered in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'<' if index in left else '>'}{width}" for index, width in enumerate(widths)]
    return "\n".join(filter(None, ("  ".join(map(format, row, forms)).rstrip() for row in rows)))


def possible_numbers(text: str) -> dict[str, float]:
    """By decimal mark, the number that `text` would be: "1.234" gives `{".": 1.234, ",": 1234}`.

    Digits may be grouped by the other mark, a space or an apostrophe.
    """
    text = " ".join(text.split()).replace("−", "-").replace("’", "'")
    found = {}
    for mark, other in (".,", ",."):
        whole = rf"\d*|(?!0)\d{{1,3}}(?P<group>[{other} '])(?:\d{{2,3}}(?P=group))*\d{{3}}"
        pattern = rf"[+-]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
        if match := re.fullmatch(pattern, text, re.ASCII):
            value = float(text.replace(match["group"] or other, "").replace(mark, "."))
            if math.isfinite(value):
                found[mark] = value
    return found


def _find_header(path: Path, text: str, groups: list[list[str]]) -> tuple[str, int, list[str]]:
    """The delimiter, line number and column names of the first row that holds every group."""
    best: list[str] = []
    missing = groups
    for line, title in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([title[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = list(map(column_name, cells))
            absent = [group for group in groups if not set(group) & set(names)]
            if not absent:
                return delimiter, line, names
            if len(absent) < len(missing):
                best, missing = names, absent
    if not text.strip():
        raise InputError(f"{path} is empty. Export the table again.")
    needs = "; ".join(" or ".join(group) for group in missing)
    has = f" It has: {', '.join(best)[:200]}." if best else ""
    raise InputError(f"{path} has no column named {needs}.{has} Name the columns in the first row.")


def _records(path: Path, text: str, delimiter: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    """The first line number and the cells of each record after line `skip`."""
    lines = islice(io.StringIO(text), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or a cell is too long. "
            'Inside quoted text, write a quote as "".'
        ) from error


def _escaped(cell: object) -> object:
    """A spreadsheet shows a cell that starts with an apostrophe as text, and does not run it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
