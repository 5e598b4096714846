"""Reading and writing files so that nothing is misread or half-written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from motiontune.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
_PARTIAL = ".partial-"
_PARTIAL_DIGITS = 12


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
    scratch = path.parent / f"{_PARTIAL}{uuid.uuid4().hex[:_PARTIAL_DIGITS]}{path.suffix}"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Delete the scratch files that `atomic` left in `folder` when its process was killed."""
    for leftover in folder.rglob(_PARTIAL + "[0-9a-f]" * _PARTIAL_DIGITS + "*"):
        leftover.unlink()


def absolute_path(path: Path) -> Path:
    """The full path as the user named it. Links are not followed, since their names matter."""
    return Path(os.path.normpath(path.absolute()))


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
    with parsing_json(path, "Correct it, or restore it from a backup."):
        return json.loads(read_text(path))


@contextmanager
def parsing_json(path: Path, remedy: str) -> Iterator[None]:
    """Turn the errors of Python's JSON parser into plain messages that name `path`."""
    try:
        yield
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path} is not valid JSON at {place}. {remedy}") from error
    except RecursionError as error:
        raise InputError(f"{path} has too many brackets within brackets. {remedy}") from error
    except ValueError as error:
        raise InputError(f"{path} holds a number with thousands of digits. Shorten it.") from error


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(document: object) -> str:
    """The SHA-256 of a JSON document, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
