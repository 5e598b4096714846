"""The manifests of other trainers, each brought to one table of paths and captions."""

import re
from pathlib import Path

from motiontune.data.entries import MAX_CAPTION_BYTES, Entry, Locator, clean_text
from motiontune.data.json_tables import CAPTION_COLUMNS, read_json_table
from motiontune.errors import InputError
from motiontune.progress import counted
from motiontune.storage import read_text
from motiontune.tables import Row, Table, read_table, readings

TABLE_SUFFIXES = (".csv", ".json", ".jsonl", ".tsv")
VIDEO_LISTS = ("videos.txt", "video.txt")
PROMPT_LISTS = ("prompts.txt", "prompt.txt", "captions.txt", "caption.txt")

_PATHS = (
    *("video_path", "video", "file_path", "file_name", "filename", "media_path", "path", "file"),
    *("video_file_name", "image_path", "image"),
)
_NUMBERS = ("start", "end", "fps")
_GROUPS = ("group", "group_id", "episode", "episode_index", "episode_id", "take", "take_id")
_KNOWN = frozenset(
    (*_PATHS, *CAPTION_COLUMNS, *_NUMBERS, *_GROUPS, "domain", "type", "id", "split")
)


def read_manifest(path: Path, locator: Locator, any_text: bool = True) -> list[Entry]:
    """An entry per row and caption. A row with no caption falls back on its caption file.

    With `any_text`, a sole column of text holds the captions, whatever its name.
    """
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
    captions = _caption_columns(table) if any_text else CAPTION_COLUMNS
    start_of, end_of, fps_of = (table.number_reader(name, like=_NUMBERS) for name in _NUMBERS)
    entries = []
    for row in table.rows:
        start, end = start_of(row), end_of(row)
        where = f"{path}, {table.unit} {row.line}"
        if (start or 0) < 0 or (end is not None and end <= (start or 0)):
            raise InputError(f"{where}: start and end must be seconds, with 0 ≤ start < end.")
        name = next((row[column] for column in _PATHS if row[column]), "")
        if re.search(r"[\b\f\n\r\t]", name):
            raise InputError(
                f"{where}: the path {name[:80]!r} holds a tab or a line break, as a single "
                "backslash in JSON or an open quote gives. Write it with /."
            )
        caption = clean_text(next((row[column] for column in captions if row[column]), ""))
        if not name:
            raise InputError(f"{where} names no file. Give its path, or remove it.")
        if len(caption.encode()) > MAX_CAPTION_BYTES:
            raise InputError(
                f"{where}: the caption is over the limit of {MAX_CAPTION_BYTES:,} bytes. "
                "Shorten it."
            )
        file, missing = locate(name, path, locator)
        # A video has its own rate, so whatever another tool wrote here does not matter.
        fps = fps_of(row) if not missing and file.is_dir() else None
        if fps is not None and not 0.01 <= fps <= 10_000:
            raise InputError(f"{where}: fps must be between 0.01 and 10000.")
        domain, group = clean_text(row["domain"]), group_of(row, path)
        entries.append(Entry(file, caption, domain, start, end, fps, missing, group=group))
    return entries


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
    for folder in (manifest.parent, Path()):
        if file := locator.find(folder, name):
            return file, None
    missing = manifest.parent / name.replace("\\", "/")
    return missing, f"{missing} does not exist. Correct its path in {manifest.name}."


def _caption_columns(table: Table) -> list[str]:
    """The columns with a usual name for a caption, or else the only other column of text."""
    if named := [column for column in CAPTION_COLUMNS if column in table.columns]:
        return named
    texts = [
        column
        for column in table.columns
        if column not in _KNOWN
        and any(row[column] and not readings(row[column]) for row in table.rows)
    ]
    if len(texts) > 1:
        raise InputError(
            f"{table.path} has no column named caption, prompt or text, and any of "
            f"{', '.join(texts)} could be meant. Rename the right one to caption."
        )
    return texts


def _read_lists(path: Path, locator: Locator) -> Table:
    """A list of videos beside a list of prompts. `path` is either."""
    is_prompts = path.name.lower() in PROMPT_LISTS
    partners = VIDEO_LISTS if is_prompts else PROMPT_LISTS
    partner = next(filter(None, (locator.find(path.parent, name) for name in partners)), None)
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
