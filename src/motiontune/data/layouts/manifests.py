"""The manifests of other trainers, each brought to one table of paths and captions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from motiontune.data.layouts.caption_columns import (
    CAPTION_COLUMNS,
    captions_of,
    guess_caption_column,
)
from motiontune.data.layouts.entries import Entry, Locator, clean_text
from motiontune.data.layouts.json_tables import read_json_table
from motiontune.data.layouts.range_columns import RangeColumns, unread_ranges
from motiontune.errors import InputError
from motiontune.files.storage import read_text
from motiontune.files.tables import Row, Table, read_table
from motiontune.progress import counted

TABLE_SUFFIXES = (".csv", ".json", ".jsonl", ".tsv")
VIDEO_LISTS = ("videos.txt", "video.txt")
PROMPT_LISTS = ("prompts.txt", "prompt.txt", "captions.txt", "caption.txt")

_PATHS = (
    *("video_path", "video", "file_path", "file_name", "filename", "media_path", "path", "file"),
    *("video_file_name", "image_path", "image"),
)
_NUMBERS = ("start", "end", "fps")
_VIDEO_FOLDERS = ("train", "videos", "video", "clips")
"""Folders beside a manifest from which its paths may start, as in older DiffSynth-Studio."""
_GROUPS = ("group", "group_id", "episode", "episode_index", "episode_id", "take", "take_id")
_KNOWN = frozenset(
    (*_PATHS, *CAPTION_COLUMNS, *_NUMBERS, *_GROUPS, "domain", "type", "id", "split")
)


@dataclass(frozen=True)
class Manifest:
    path: Path
    entries: list[Entry]
    """One for each row and caption. A row with no caption falls back on its caption file."""
    notes: list[str]
    """The columns that were guessed at or passed over, which the user should be told of."""


def read_manifest(path: Path, locator: Locator, any_text: bool = True) -> Manifest:
    """Read a manifest of any supported layout.

    With `any_text`, a table with no caption column takes its only column of words, and a note says
    so. That guess is not made where every clip has a caption file.
    """
    table = _read_table(path, locator)
    ranges = RangeColumns(table)
    for name in (*CAPTION_COLUMNS, *_GROUPS, *ranges.names, "domain"):
        if table.columns.count(name) > 1:
            raise InputError(f"{path} has two columns named {name!r}. Remove or rename one.")
    clips = list(_uncaptioned_entries(table, ranges, locator))
    notes = unread_ranges(table, ranges.names)
    columns = [column for column in CAPTION_COLUMNS if column in table.columns]
    may_guess = any_text and not columns and not _have_caption_files(clips, locator)
    if may_guess and (guess := guess_caption_column(table, _KNOWN)):
        columns = [guess]
        example = next(row[guess] for row in table.rows if row.has(guess))
        notes.append(
            f"{path} has no column named caption, so the captions are taken from {guess}, such as "
            f"{example[:80]!r}. If that is wrong, add a column named caption."
        )
    entries = [
        replace(clip, caption=caption)
        for clip, row in zip(clips, table.rows, strict=True)
        for caption in captions_of(table, row, columns)
    ]
    return Manifest(path, entries, notes)


def partner_list(path: Path, locator: Locator) -> Path | None:
    """The list of prompts beside a list of videos, or the other way round."""
    partners = VIDEO_LISTS if path.name.lower() in PROMPT_LISTS else PROMPT_LISTS
    return next(filter(None, (locator.find(path.parent, name) for name in partners)), None)


def group_of(row: Row, manifest: Path) -> str:
    """A key that the rows of one take share, or "" if the row names no take.

    Data sets all count their episodes from 0, so the key holds the manifest's folder. It changes
    when that folder moves: compare it with other keys, but do not store it or sort by it.
    """
    name = next((clean_text(row[column]) for column in _GROUPS if row.has(column)), "")
    # A spreadsheet saves 0001 as 1, and pandas saves it as 1.0.
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name):
        name = number[1]
    return f"{manifest.parent.resolve()}#{name.casefold()}" if name else ""


def locate(name: str, manifest: Path, locator: Locator) -> tuple[Path, str | None]:
    """The file that a row names, and why it is not there."""
    name = name.encode(errors="replace").decode().replace("\0", "")
    if re.match(r"[a-zA-Z][\w+.:-]+://", name):
        return Path(name), f"{name} is a web address. Download it, and list the file instead."
    # musubi-tuner's paths start from the working directory.
    below = (manifest.parent / folder for folder in _VIDEO_FOLDERS)
    for folder in (manifest.parent, *below, Path()):
        if file := locator.find(folder, name):
            return file, None
    missing = manifest.parent / name.replace("\\", "/")
    return missing, f"{missing} does not exist. Correct its path in {manifest.name}."


def _read_table(path: Path, locator: Locator) -> Table:
    match path.suffix.lower():
        case ".json" | ".jsonl":
            table = read_json_table(path, _KNOWN)
            if table.rows and not set(table.columns) & set(_PATHS):
                raise InputError(f"{path} has no field named {' or '.join(_PATHS[:4])}. Add one.")
        case ".txt":
            table = _read_lists(path, locator)
        case _:
            table = read_table(path, [_PATHS])
    if not table.rows:
        raise InputError(f"{path} lists no clips. Add a row for each, with its path and caption.")
    return table


def _uncaptioned_entries(table: Table, ranges: RangeColumns, locator: Locator) -> Iterator[Entry]:
    """An entry for each row."""
    fps_of = table.number_reader("fps", like=ranges.names)
    for row in table.rows:
        name = next((row[column] for column in _PATHS if row.has(column)), "")
        if re.search(r"[\b\f\n\r\t]", name):
            raise InputError(
                f"{table.where(row)}: the path {name[:80]!r} holds a tab or a line break, as a "
                "single backslash in JSON or an open quote gives. Write it with /."
            )
        if not name:
            raise InputError(f"{table.where(row)} names no file. Give its path, or remove it.")
        file, missing = locate(name, table.path, locator)
        # A video has its own rate, so whatever another tool wrote here does not matter.
        fps = fps_of(row) if not missing and file.is_dir() else None
        if fps is not None and not 0.01 <= fps <= 10_000:
            raise InputError(f"{table.where(row)}: fps must be between 0.01 and 10000.")
        domain, group = clean_text(row["domain"]), group_of(row, table.path)
        yield ranges.limit(Entry(file, domain=domain, fps=fps, missing=missing, group=group), row)


def _have_caption_files(clips: list[Entry], locator: Locator) -> bool:
    return {bool(locator.caption_file(clip.path)) for clip in clips if not clip.missing} == {True}


def _read_lists(path: Path, locator: Locator) -> Table:
    """A list of videos beside a list of prompts. `path` is either."""
    is_prompts = path.name.lower() in PROMPT_LISTS
    partner = partner_list(path, locator)
    if partner is None and is_prompts:
        raise InputError(f"{path} needs a videos.txt beside it, with a path on each line.")
    files = (partner, path) if is_prompts else (path, partner)
    videos, prompts = (_lines(file) if file else [] for file in files)
    if partner is None:
        prompts = [""] * len(videos)
    if len(videos) != len(prompts) or any(map(_only_prompt, videos, prompts)):
        videos, prompts = list(filter(None, videos)), list(filter(None, prompts))
    if len(videos) != len(prompts):
        raise InputError(
            f"{files[0]} lists {counted(len(videos), 'video')}, but {files[1]} has "
            f"{counted(len(prompts), 'prompt')}. "
            "Give each video one prompt, on one line."
        )
    pairs = enumerate(zip(videos, prompts, strict=True), start=1)
    # Windows puts quotes around a copied path.
    rows = (Row(n, {"video": video.strip('"'), "prompt": text}) for n, (video, text) in pairs)
    return Table(files[0] or path, ("video", "prompt"), tuple(row for row in rows if row["video"]))


def _only_prompt(video: str, prompt: str) -> bool:
    return bool(prompt and not video)


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n?|\n", read_text(path).rstrip())]
