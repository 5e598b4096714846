"""Which clips a folder or a manifest holds, and their captions and domains."""

import os
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from motiontune.data.layouts.entries import SHARED_CAPTION, Entry, Locator, clean_text
from motiontune.data.layouts.manifests import (
    TABLE_SUFFIXES,
    VIDEO_LISTS,
    Manifest,
    partner_list,
    read_manifest,
)
from motiontune.errors import InputError
from motiontune.files.storage import absolute_path, reading
from motiontune.progress import say_once
from motiontune.video.files import find_files, holds_no_footage, is_image, is_video

_MANIFESTS = ("metadata.csv", "metadata.tsv", "metadata.jsonl", "captions.json")


def find_entries(clips: Path) -> tuple[list[Entry], list[Path]]:
    """The entries of a folder, a manifest or one video, and what in the folder is passed over.

    In a folder, every video is an entry. A picture or a folder of frames is one only if a manifest
    or a caption file names it. Runs and comparisons hold no footage, and are not entered.
    """
    locator = Locator()
    files, others = [clips], list[Path]()
    with reading(clips):
        if clips.is_dir():
            files, skipped = find_files(clips, holds_no_footage)
            entries, others = _in_folder(clips, files, locator)
            others += skipped
        elif not clips.is_file():
            raise InputError(f"There is no folder or manifest at {clips}. Check the path.")
        elif is_video(clips) or is_image(clips):
            entries = [Entry(clips)]
        elif clips.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
            entries = _merged([read_manifest(clips, locator)])
        elif clips.suffix.lower() == ".toml":
            raise InputError(
                f"{clips} holds settings, not clips. Give the folder or the manifest that it "
                "names, such as its video_directory."
            )
        else:
            raise InputError(
                f"{clips} is not a folder, a video or a manifest ({', '.join(TABLE_SUFFIXES)}). "
                "Give the folder that holds the videos, or save the table as CSV."
            )
        entries = [_captioned(entry, locator) for entry in entries]
        if any(entry.shared for entry in entries):
            tables = _captioning_tables(files, clips, locator)
            entries = [_unless_tabled(entry, tables) for entry in entries]
    shared = {entry.shared for entry in entries}
    return _with_domains(entries, clips), [path for path in others if path not in shared]


def name_within(clips: Path, path: Path) -> str:
    """`path` from the folder or the manifest `clips`, or in full if it lies elsewhere."""
    root, path = absolute_path(clips), absolute_path(path)
    root = root if root.is_dir() else root.parent
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _in_folder(folder: Path, files: list[Path], locator: Locator) -> tuple[list[Entry], list[Path]]:
    captions = {locator.caption_file(file) for file in files if is_video(file)}
    tables = [file for file in files if file not in captions and _is_manifest(file, locator)]
    manifests = [read_manifest(file, locator) for file in tables]
    own = _captioned_by_files(files, folder, locator)
    if not manifests and not own:
        manifests = _under_other_names(files, folder, locator)
    listed = _merged(manifests)
    taken = {os.path.realpath(entry.path) for entry in listed}
    entries = listed + [
        Entry(path)
        for path in sorted({*own, *filter(is_video, files)})
        if os.path.realpath(path) not in taken
    ]
    paths = {entry.path for entry in entries if not entry.missing}
    used = {*paths, *(manifest.path for manifest in manifests), *map(locator.caption_file, paths)}
    used |= {partner_list(file, locator) for file in tables if file.name.lower() in VIDEO_LISTS}
    return entries, [file for file in files if file not in used and file.parent not in used]


def _is_manifest(file: Path, locator: Locator) -> bool:
    if file.name.lower() in VIDEO_LISTS:
        return file.is_file() and partner_list(file, locator) is not None
    return file.name.lower() in _MANIFESTS and file.is_file()


def _merged(manifests: list[Manifest]) -> list[Entry]:
    """The entries of all manifests. A set is often saved in two formats, and then counts once."""
    entries: list[Entry] = []
    earlier: dict[Path, tuple[Path, set[Entry]]] = {}
    for manifest in manifests:
        for note in manifest.notes:
            say_once(note)
        by_file = defaultdict(set)
        for entry in manifest.entries:
            by_file[entry.path].add(entry)
        entries += [entry for entry in manifest.entries if entry.path not in earlier]
        for file, listed in by_file.items():
            other, before = earlier.setdefault(file, (manifest.path, listed))
            if before != listed:
                raise InputError(
                    f"{other} and {manifest.path} describe {file.name} differently. "
                    "Give the one to use in place of the folder."
                )
    return entries


def _captioned_by_files(files: list[Path], root: Path, locator: Locator) -> list[Path]:
    """The videos, pictures and folders of frames that have a caption file."""
    videos, pictures = list(filter(is_video, files)), list(filter(is_image, files))
    stems = {video.with_suffix("") for video in videos}
    # A picture named after a video is its thumbnail.
    singles = videos + [picture for picture in pictures if picture.with_suffix("") not in stems]
    captioned = list(filter(locator.caption_file, singles))
    folders = {picture.parent for picture in pictures} - stems - {root}
    folders -= {file.parent for file in (*videos, *captioned)}
    return captioned + list(filter(locator.caption_file, folders))


def _under_other_names(files: list[Path], root: Path, locator: Locator) -> list[Manifest]:
    """If nothing else gives a caption, a table at the top that lists real files is a manifest."""
    manifests = []
    for file in files:
        if file.parent == root and file.suffix.lower() in TABLE_SUFFIXES and file.is_file():
            try:
                manifest = read_manifest(file, locator, any_text=False)
            except InputError as error:
                say_once(f"Not read as a manifest: {error}")
                continue
            if any(entry.caption and not entry.missing for entry in manifest.entries):
                manifests.append(manifest)
    return manifests


def _captioned(entry: Entry, locator: Locator) -> Entry:
    if entry.caption or entry.missing:
        return entry
    try:
        return locator.captioned(entry)
    except InputError as error:
        return replace(entry, uncaptioned=str(error))


def _captioning_tables(files: list[Path], clips: Path, locator: Locator) -> dict[Path, Path]:
    """For each folder, a table of captions that lies in it or lists one of its clips."""
    tables: dict[Path, Path] = {}
    for file in files:
        certain = file == clips or _is_manifest(file, locator)
        if file.suffix.lower() in TABLE_SUFFIXES or (certain and file.suffix.lower() == ".txt"):
            with suppress(InputError):  # Then it is some other kind of table.
                rows = read_manifest(file, locator).entries if file.is_file() else []
                if any(row.caption and (certain or not row.missing) for row in rows):
                    paths = [file, *(row.path for row in rows)]
                    tables |= {absolute_path(path).parent: file for path in paths}
    return tables


def _unless_tabled(entry: Entry, tables: dict[Path, Path]) -> Entry:
    """Take default.txt away from a clip near a table, where it would hide a mistyped row."""
    above = absolute_path(entry.path).parents
    table = next((tables[folder] for folder in above if folder in tables), None)
    if not (entry.shared and table):
        return entry
    reason = (
        f"No caption: {SHARED_CAPTION} is not used where there is a table of captions. Add the "
        f"clip to {table.name}. If it is there already, give that file in place of the folder."
    )
    return replace(entry, caption="", shared=None, uncaptioned=reason)


def _with_domains(entries: list[Entry], clips: Path) -> list[Entry]:
    """A row's own domain, in its commonest spelling, or else the sub-folder that holds the clip."""
    spellings: dict[str, str] = {}
    counts = Counter(entry.domain for entry in entries)
    for domain in sorted(counts, key=lambda domain: (-counts[domain], domain != _fold(domain))):
        spellings.setdefault(_fold(domain), domain)
    return [
        replace(entry, domain=spellings[_fold(entry.domain)] or _sub_folder(clips, entry.path))
        for entry in entries
    ]


def _fold(domain: str) -> str:
    return unicodedata.normalize("NFKC", domain).casefold().rstrip(".")


def _sub_folder(clips: Path, path: Path) -> str:
    folder = Path(name_within(clips, path)).parent
    return clean_text(folder.name if folder.is_absolute() or not folder.parts else folder.parts[0])
