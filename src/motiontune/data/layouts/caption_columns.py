"""The columns of a manifest that hold its captions."""

import ast
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from motiontune.data.layouts.entries import MAX_CAPTION_BYTES, clean_text
from motiontune.errors import InputError
from motiontune.files.tables import Row, Table, possible_numbers

CAPTION_COLUMNS = ("caption", "prompt", "text", "cap", "captions", "prompts", "description")

_WORD = re.compile(r"[^\W\d_]{2}|[^\W\d\x00-\x7f]")
_NOT_PROSE = re.compile(r"[\[{].*[\]}]|\S+\.[a-zA-Z]\w{1,11}|\w+://\S+|\d[\dTZ:.+ -]+")
"""A list or an object, a file's name, a web address or a date."""


def guess_caption_column(table: Table, known: Collection[str]) -> str | None:
    """The only column of words that is not `known`, as Hugging Face's video folders may have."""
    texts = [
        column
        for column in table.columns
        if column not in known
        and any(_is_prose(text) for row in table.rows for text in _listed(row, column))
    ]
    if len(texts) > 1:
        raise InputError(
            f"{table.path} has no column named caption, prompt or text, and any of "
            f"{', '.join(texts)} could be meant. Rename the right one to caption."
        )
    return texts[0] if texts else None


def captions_of(table: Table, row: Row, columns: Sequence[str]) -> list[str]:
    """The captions in the first of `columns` that has any, or else one that is empty."""
    listed = next(filter(any, (_listed(row, column) for column in columns)), [""])
    captions = list(map(clean_text, listed))
    if any(len(caption.encode()) > MAX_CAPTION_BYTES for caption in captions):
        raise InputError(
            f"{table.where(row)}: the caption is over the limit of {MAX_CAPTION_BYTES:,} bytes. "
            "Shorten it."
        )
    return captions


def _listed(row: Row, column: str) -> list[str]:
    """The cell's text, or each text of a list, which pandas saves as `['one', 'two']`."""
    cell = row[column]
    if not row.has(column) or cell == "[]":
        return []
    if len(cell) <= MAX_CAPTION_BYTES and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):  # Then it is prose.
            texts = ast.literal_eval(cell)
            if all(isinstance(text, str) for text in texts):
                return list(texts)
    return [cell]


def _is_prose(text: str) -> bool:
    return bool(_WORD.search(text)) and not (_NOT_PROSE.fullmatch(text) or possible_numbers(text))
