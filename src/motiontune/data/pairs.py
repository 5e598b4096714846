"""Edit pairs from a manifest: a source, its target, and perhaps a demonstration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motiontune.data.cutting import frames_of
from motiontune.data.layouts.entries import MAX_CAPTION_BYTES, Entry, Locator, clean_text
from motiontune.data.layouts.folders import name_within
from motiontune.data.layouts.json_tables import read_json_table
from motiontune.data.layouts.manifests import TABLE_SUFFIXES, group_of, locate
from motiontune.data.layouts.range_columns import RangeColumns, unread_ranges
from motiontune.data.resampling import sampling_rate
from motiontune.data.scans import Source, scan_sources
from motiontune.data.split.takes import Footage, name_takes
from motiontune.data.windows import Window, WindowRequest
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.storage import reading
from motiontune.files.tables import Row, Table, abridged, read_table
from motiontune.geometry import Size
from motiontune.progress import say
from motiontune.video import Scan

MANIFEST = "pairs.jsonl"

_ROLES = ("source", "target", "demo")
_REQUIRED = ("source", "target", "instruction")
_LISTED = 30
_FORM = "with a source, a target and an instruction for each pair"


@dataclass(frozen=True)
class EditPair:
    name: str
    """The source's path and the row's place in the manifest."""
    source: Window
    target: Window
    """It is read at the source's frame count and size."""
    demo: Window | None
    """The demonstration keeps its own shape, and has at most the source's frame count."""
    instruction: str
    prompt: str | None
    """The target's action as a text-to-video prompt."""
    footage: tuple[Footage, ...] = ()
    """The source's and the target's frames, by which takes are found. Takes may share a demo."""
    take: str = ""
    domain: str = ""

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.source, self.target, self.demo) if self.demo else (self.source, self.target)


@dataclass(frozen=True)
class _Range:
    """The frames of one file that a row names."""

    path: Path
    digest: str
    scan: Scan
    span: range

    def most_frames(self, request: WindowRequest) -> int:
        """How many frames it gives at the model's rate, or at its own if that is slower."""
        rate = sampling_rate(self.scan.fps, request.fps)
        thinned = round((len(self.span) - 1) * rate / self.scan.fps) + 1
        return max(thinned, _fewest(request))

    def window(self, frames: int, size: Size) -> Window:
        """Frames evenly spaced in time from the first to the last, and none of them twice."""
        times, places = self.scan.times[self.span], np.arange(frames)
        nearest = np.interp(np.linspace(times[0], times[-1], frames), times, range(len(times)))
        skipped = np.maximum.accumulate(nearest.round() - places).clip(0, len(times) - frames)
        indices = tuple(self.span[int(place)] for place in places + skipped)
        fps = self.scan.fps * (frames - 1) / (len(times) - 1) if frames > 1 else self.scan.fps
        return Window(self.path, self.digest, indices, size, fps)


def read_pairs(path: Path, request: WindowRequest, cache: Cache) -> list[EditPair]:
    """The usable pairs of a manifest, or of a folder that holds `pairs.jsonl`.

    The columns are `source`, `target` and `instruction`, and optionally `demo`, `prompt`, and
    `source_start`, `source_end_frame` and so on, and `group`. A window spans its whole range.
    Rows that cannot be used are named on stderr.
    """
    table, locator = _read_table(Path(path)), Locator()
    files = {
        row[role]: locate(row[role], table.path, locator)
        for row in table.rows
        for role in _ROLES
        if row[role]
    }
    scans = scan_sources((file for file, missing in files.values() if not missing), cache)
    sources = {name: (file, missing or scans[file]) for name, (file, missing) in files.items()}
    ranges = {role: RangeColumns(table, f"{role}_") for role in _ROLES}
    for note in unread_ranges(table, [name for own in ranges.values() for name in own.names]):
        say(note)
    pairs, faults = [], []
    for row in table.rows:
        name = f"{table.unit} {row.line}"
        if row["source"]:
            name = f"{name_within(table.path, files[row['source']][0])} ({name})"
        try:
            pairs.append(_plan(name, row, ranges, sources, request, group_of(row, table.path)))
        except InputError as error:
            faults.append(f"{name}: Not used. {error}")
    faults = abridged(faults, _LISTED, "... and {} more.")
    if not pairs:
        raise InputError("\n  ".join([f"There is no usable pair in {table.path}.", *faults]))
    for fault in faults:
        say(fault)
    return [replace(p, take=take) for p, take in zip(pairs, name_takes(pairs), strict=True)]


def _read_table(path: Path) -> Table:
    with reading(path):
        manifest = path / MANIFEST if path.is_dir() else path
        if not manifest.is_file() or manifest.suffix.lower() not in TABLE_SUFFIXES:
            raise InputError(
                f"There is no manifest of pairs at {manifest}. Give a JSON Lines, JSON or CSV file "
                f"{_FORM}, as `motiontune world --pairs` writes."
            )
    if manifest.suffix.lower() in (".json", ".jsonl"):
        table = read_json_table(manifest, (*_REQUIRED, "demo", "prompt"))
    else:
        table = read_table(manifest, _REQUIRED)
    if not table.rows:
        raise InputError(f"{manifest} lists no pairs. Add rows, {_FORM}.")
    if missing := [column for column in _REQUIRED if column not in table.columns]:
        raise InputError(f"{manifest} has no field named {missing[0]}. Write it {_FORM}.")
    return table


def _plan(
    name: str,
    row: Row,
    ranges: Mapping[str, RangeColumns],
    sources: Mapping[str, tuple[Path, Source | str]],
    request: WindowRequest,
    group: str,
) -> EditPair:
    for column in _REQUIRED:
        if not clean_text(row[column]):
            raise InputError(f"It has no {column}. Add one.")
    for column in ("instruction", "prompt"):
        if len(clean_text(row[column]).encode()) > MAX_CAPTION_BYTES:
            raise InputError(f"Its {column} is over {MAX_CAPTION_BYTES:,} bytes. Shorten it.")

    def named(role: str, needed: int) -> _Range:
        file, source = sources[row[role]]
        return _range(role, ranges[role].limit(Entry(file), row), source, needed, request)

    needed = request.frames or _fewest(request)
    source, target = named("source", needed), named("target", needed)
    if (source.digest, source.span) == (target.digest, target.span):
        raise InputError("Its source and target are the same frames. Give each its start and end.")
    most = min(source.most_frames(request), target.most_frames(request), request.max_frames)
    frames = request.frames or request.geometry.floor_frames(most)
    size, demo = request.size_for(source.scan.size), None
    if row["demo"]:
        shown = named("demo", _fewest(request))
        count = request.geometry.floor_frames(min(frames, len(shown.span)))
        demo = shown.window(count, request.size_for(shown.scan.size))
    instruction, prompt = clean_text(row["instruction"]), clean_text(row["prompt"]) or None
    windows = source.window(frames, size), target.window(frames, size)
    footage = tuple(Footage.of(r.digest, r.scan, r.span, group) for r in (source, target))
    return EditPair(name, *windows, demo, instruction, prompt, footage)


def _range(
    role: str, entry: Entry, source: Source | str, needed: int, request: WindowRequest
) -> _Range:
    if isinstance(source, str):
        raise InputError(source)
    scan, span = frames_of(entry, source.scan, request)
    if len(span) < needed:
        raise InputError(
            f"Its {role} is too short: it has {len(span)} of the {needed} frames needed, and the "
            f"file's last is at {scan.times[-1]:.2f} s. Use a longer range or fewer frames."
        )
    for kind, breaks in (("cut", scan.cuts), ("gap", scan.gaps)):
        if inside := [index for index in breaks if span.start < index < span.stop]:
            raise InputError(
                f"Its {role} has a {kind} at {scan.times[inside[0]]:.2f} s. "
                f"Keep to one side of it with {role}_start or {role}_end."
            )
    return _Range(entry.path, source.digest, scan, span)


def _fewest(request: WindowRequest) -> int:
    """The frames in two latent frames, which are the fewest that can show an action."""
    return request.geometry.time_stride + 1
