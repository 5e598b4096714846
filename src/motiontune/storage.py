"""Reading and writing files so that nothing is misread, half-written or overwritten."""

import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings
from filelock import FileLock, Timeout

from motiontune.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep")
_PARTIAL = ".partial-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place, then run the same command again."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is written whole."""
    scratch = path.parent / f"{_PARTIAL}{uuid.uuid4().hex[:12]}{path.suffix}"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def output_file(name: str | Path, suffix: str) -> Path:
    """Where a result will go, checked before the work that makes it."""
    path = Path(name).expanduser()
    if path.suffix.lower() != suffix:
        raise InputError(f"{name} does not end in {suffix}. Name the file to write with --out.")
    with writing(path):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    if path.is_dir():
        raise InputError(f"{name} is a folder. Name the file to write with --out.")
    return path


def is_hub_name(name: str) -> bool:
    """Whether `name` may be sent to Hugging Face. A mistyped path whose parent is here may not."""
    well_formed = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", name)
    return bool(well_formed) and not Path(name).parent.exists()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check its path and permissions."
        ) from error


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A user's text file: UTF-8, or whatever its byte-order mark says."""
    with reading(path), path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path} is over the limit of {limit:,} bytes. Split or shorten it.")
    try:
        text: str = webencodings.decode(content, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not valid text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not valid text. Save it as UTF-8.")
    return text


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend or restore it.") from error


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(document: object) -> str:
    """The SHA-256 of a JSON document, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def folder_mark(folder: Path, kind: str) -> Path:
    """The hidden file which says that `folder` holds a `kind` of output, such as "run"."""
    return folder / f".motiontune-{kind}"


@contextmanager
def claim_folder(folder: Path, kind: str, *, recognised: bool = False) -> Iterator[Path]:
    """Hold `folder` for writing a `kind` of output against other processes.

    The folder must be new, empty, or have held the same kind before, which a hidden mark records.
    A copy can lose hidden files, so the caller may have `recognised` the folder by its content.
    """
    mark = folder_mark(folder, kind)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        empty = all(entry.name in _SYSTEM_FILES for entry in folder.iterdir())
        if not (empty or recognised or mark.exists()):
            raise InputError(
                f"{folder} holds files that are not a motiontune {kind}. "
                "Choose a new or empty folder with --out."
            )
        mark.touch()
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot use {folder} as a folder: {error.strerror}. Choose another with --out."
        ) from error
    with lock:
        for leftover in folder.rglob(f"{_PARTIAL}*"):
            leftover.unlink()
        yield folder
