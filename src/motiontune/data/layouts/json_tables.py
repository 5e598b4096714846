"""A manifest in any of JSON's usual shapes, as a table of text."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from motiontune.data.layouts.caption_columns import CAPTION_COLUMNS
from motiontune.errors import InputError
from motiontune.files.storage import parsing_json, read_text
from motiontune.files.tables import Row, Table, column_name

_REMEDY = "Use straight quotes and / in paths, and no comments, code fences or trailing commas."


def read_json_table(path: Path, known: Collection[str]) -> Table:
    """JSON Lines, a list of records, or a map from file names to captions.

    An object is one record if any of its keys is among the `known` column names.
    """
    with parsing_json(path, _REMEDY):
        values = _json_values(path)
        records = [record for value in values for record in _records(path, value, known)]
        rows = [Row(n, cells) for n, record in enumerate(records, 1) for cells in _cells(record)]
    columns = tuple(dict.fromkeys(column for row in rows for column in row.cells))
    return Table(path, columns, tuple(rows), unit="entry")


def _json_values(path: Path) -> Iterator[Any]:
    """Each value of a document that holds one or several, as JSON Lines does."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in pairs:
            if record.setdefault(key, value) != value:
                raise InputError(f"In {path}, {key[:80]!r} is given twice. Keep one of its values.")
        return record

    # Python writes a missing value as NaN, and an open end as Infinity.
    decoder = json.JSONDecoder(
        object_pairs_hook=without_repeats, parse_constant=lambda _: None, strict=False
    )
    text, start, end = read_text(path), re.compile(r"[^\s\ufeff]"), 0
    while match := start.search(text, end):
        value, end = decoder.raw_decode(text, match.start())
        yield value


def _records(path: Path, value: Any, known: Collection[str]) -> list[dict[str, Any]]:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    if not isinstance(value, dict):
        raise InputError(f'In {path}, write each entry like {{"video": "a.mp4", "prompt": "..."}}.')
    if any(column_name(key) in known for key in value):
        return [value]
    lists = [item for item in value.values() if isinstance(item, list) and item]
    if len(lists) == 1 and isinstance(lists[0][0], dict):  # Wrapped, as in {"data": [...]}.
        return _records(path, lists[0], known)
    return [
        {"path": name, **(item if isinstance(item, dict) else {"caption": item})}
        for name, item in sorted(value.items())
    ]


def _cells(record: dict[str, Any]) -> Iterator[dict[str, str]]:
    """The record as text, once for each caption in its list of captions."""
    fields = {column_name(key): value for key, value in record.items()}
    cells = {name: _cell(name, value) for name, value in fields.items()}
    listed = next((name for name in CAPTION_COLUMNS if isinstance(fields.get(name), list)), None)
    if listed is None:
        yield cells
    else:
        yield from ({**cells, listed: _text(caption)} for caption in fields[listed] or [""])


def _cell(name: str, value: Any) -> str:
    """A list or an object stays JSON text, so that `unread_ranges` can warn of a range in it."""
    if value and isinstance(value, list | dict) and name not in CAPTION_COLUMNS:
        return json.dumps(value, ensure_ascii=False)
    return _text(value)


def _text(value: Any) -> str:
    return "" if value is None or isinstance(value, bool | dict | list) else str(value).strip()
