"""The columns in which a manifest says where each clip starts and ends."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from motiontune.data.layouts.entries import Entry
from motiontune.errors import InputError
from motiontune.files.tables import Row, Table, possible_numbers

_SIDES = {
    **dict.fromkeys(("start", "begin", "from"), "start"),
    **dict.fromkeys(("end", "stop", "to"), "end"),
    **dict.fromkeys(("duration", "num"), "length"),
}
_NAME = re.compile(rf"(?:clip|segment|trim)?(.*?)({'|'.join(_SIDES)})(.*)")
_UNITS = {
    "seconds": r"(t|ts|time|timestamp|timecode)?(s|secs?|seconds?)?",
    "milliseconds": r"(time|timestamp)?ms",
    "frames": r"frame(s|idx|index|id|number)?",
}
"""How a name such as `start_ms` states its unit. If a row gives several, the first here wins."""
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
_ODD_NUMBER = re.compile(r"\W?\d+([^\w:/-]\d+)?\W?")
"""Such as 50%. Its column counts as a range, so that the cell is refused rather than ignored."""
_CUT = re.compile(r"[\[(]\s*(\d{1,9}),\s*(\d{1,9})\s*[\])]")
_LIKE_A_RANGE = re.compile(
    r"(?<![a-z])(start|begin(ning)?|end(ing)?|stop|(in|out)_?(point|time|frame)|(on|off)set"
    r"|(first|last)_?frame|(time|frame)_?(range|span|in|out|indices)|timestamp|timecode|t[01])"
    r"(s|time|frame)?(?![a-z])|^(in|out|from|to|cut|trim|span|range|segment|interval)s?$"
)
_NESTED_RANGE = re.compile(r'"(\w+_)?(start|begin)\w*": ', re.IGNORECASE)


class _Column(NamedTuple):
    name: str
    side: str
    unit: str
    read: Callable[[Row], float | None]


class RangeColumns:
    """Reads each row's range from the columns of `table` whose names begin with `prefix`.

    Frames count from 0, and the one at the end is left out, as in Open-Sora-Plan and musubi-tuner.
    An end of -1 is the file's own. A row with a start and no end may give a length instead.
    """

    def __init__(self, table: Table, prefix: str = "") -> None:
        self._table = table
        self._columns = sorted(
            _columns(table, prefix),
            key=lambda column: (list(_UNITS).index(column.unit), len(column.name)),
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns]

    def limit(self, entry: Entry, row: Row) -> Entry:
        """`entry`, limited to the range in `row`."""
        first, last = self._given(row, "start"), self._given(row, "end")
        start, end = (self._value(row, column) for column in (first, last))
        if first and not last and (last := self._given(row, "length", first.unit)):
            end = (start or 0) + (self._value(row, last) or 0)
        elif end == -1:
            end = None
        start_frame, end_frame = _in_frames(first, start), _in_frames(last, end)
        comparable = (start_frame is None) == (end_frame is None)
        if (start or 0) < 0 or (end is not None and end <= ((start or 0) if comparable else 0)):
            names = " and ".join(column.name for column in (first, last) if column)
            raise InputError(
                f"{self._table.where(row)}: correct its {names}, so that 0 ≤ start < end."
            )
        return replace(
            entry,
            start=start if start_frame is None else None,
            end=end if end_frame is None else None,
            start_frame=start_frame,
            end_frame=end_frame,
        )

    def _given(self, row: Row, side: str, unit: str | None = None) -> _Column | None:
        fitting = (c for c in self._columns if c.side == side and unit in (None, c.unit))
        return next((column for column in fitting if row.has(column.name)), None)

    def _value(self, row: Row, column: _Column | None) -> float | None:
        """In seconds or in frames."""
        if column is None or (value := column.read(row)) is None:
            return None
        if column.unit == "frames" and not value.is_integer():
            raise InputError(
                f"{self._table.where(row)}: the {column.name} {row[column.name][:40]!r} is not a "
                "frame's number. Write a whole number, or give start and end in seconds."
            )
        return value / 1000 if column.unit == "milliseconds" and value != -1 else value


def unread_ranges(table: Table, read: Sequence[str]) -> list[str]:
    """A sentence that names the columns that look like a range but are not `read`, if any do."""
    names = [
        name
        for name in table.columns
        if name not in read
        and any(
            _NESTED_RANGE.search(row[name])
            or (_LIKE_A_RANGE.search(name) and re.search(r"\d", row[name]))
            for row in table.rows
        )
    ]
    if not names:
        return []
    return [
        f"{table.path}: these columns look like a range, but are not understood, so they cut no "
        f"clip: {', '.join(names)[:200]}. To use a part of a video, give start and end in seconds, "
        "or start_frame and end_frame."
    ]


def _columns(table: Table, prefix: str) -> Iterator[_Column]:
    """The range columns. One without numbers is not: `end_frame` may hold a picture's path."""
    named = {
        name: meaning
        for name in table.columns
        if name.startswith(prefix) and (meaning := _meaning(name.removeprefix(prefix)))
    }
    for name, (side, unit) in named.items():
        cells = (row[name] for row in table.rows)
        if name.removeprefix(prefix) == side or any(map(_is_number_or_time, cells)):
            yield _Column(name, side, unit, _reader(table, name, unit, like=[*named, "fps"]))
    cut = f"{prefix}cut"  # Open-Sora-Plan gives both frames in one list.
    if {bool(_CUT.fullmatch(row[cut])) for row in table.rows if row.has(cut)} == {True}:
        yield _Column(cut, "start", "frames", lambda row: float(_CUT.findall(row[cut])[0][0]))
        yield _Column(cut, "end", "frames", lambda row: float(_CUT.findall(row[cut])[0][1]))


def _meaning(name: str) -> tuple[str, str] | None:
    """The side and the unit that a column's name states, as `Start Time (s)` or `frame_end` do."""
    match = _NAME.fullmatch(re.sub(r"[\W_]", "", name))
    if match is None:
        return None
    word, rest = match[2], match[1] + match[3]
    if word in ("from", "to", "num") and not rest:
        return None
    units = (unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, rest))
    return next(((_SIDES[word], unit) for unit in units), None)


def _is_number_or_time(cell: str) -> bool:
    return bool(possible_numbers(cell) or _CLOCK.fullmatch(cell) or _ODD_NUMBER.fullmatch(cell))


def _reader(table: Table, name: str, unit: str, like: list[str]) -> Callable[[Row], float | None]:
    """A function that reads a number, or a time such as 1:02.5 or 00:01:02.500."""
    number = table.number_reader(name, like)

    def read(row: Row) -> float | None:
        if unit == "seconds" and (clock := _CLOCK.fullmatch(row[name])):
            hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
            return 3600 * hours + 60 * minutes + seconds
        return number(row)

    return read


def _in_frames(column: _Column | None, value: float | None) -> int | None:
    return int(value) if column and column.unit == "frames" and value is not None else None
