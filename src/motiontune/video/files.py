"""Which files are videos, pictures and frames."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from motiontune.storage import digest, file_digest, reading

VIDEO_SUFFIXES = frozenset(
    [
        ".3g2",
        ".3gp",
        ".apng",
        ".asf",
        ".avi",
        ".dv",
        ".flv",
        ".gif",
        ".m2ts",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".mxf",
        ".nut",
        ".ogv",
        ".qt",
        ".ts",
        ".vob",
        ".webm",
        ".wmv",
        ".y4m",
    ]
)
IMAGE_SUFFIXES = frozenset([".avif", ".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"])

_LITTER = frozenset(
    {"__macosx", "$recycle.bin", "system volume information", "@eadir", "thumbs.db", "desktop.ini"}
)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def find_videos(folder: str | Path) -> list[Path]:
    """The videos in `folder` and below, in order of their paths."""
    return [path for path in find_files(Path(folder)) if is_video(path)]


def find_files(folder: Path) -> list[Path]:
    """The files in `folder` and below, without hidden ones or what a system leaves behind.

    Links are followed. Folders that motiontune has marked as a run's output are not entered, since
    their previews would otherwise become training data.
    """
    return list(_walk(folder, frozenset()))


def frame_files(folder: Path) -> list[Path]:
    """The pictures of a folder of frames, with `2.png` before `10.png`."""
    pictures = [path for path in _entries(folder) if is_image(path)]
    return sorted(pictures, key=lambda path: _by_number(path.name))


def content_digest(path: Path) -> str:
    """The SHA-256 of a video, a picture or a folder of frames, whatever its name."""
    if path.is_dir():
        return digest([file_digest(picture) for picture in frame_files(path)])
    return file_digest(path)


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    ancestors |= {folder.resolve()}
    for path in _entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in ancestors and _may_enter(path):
            yield from _walk(path, ancestors)


def _may_enter(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and not (folder / ".motiontune-run").exists()


def _entries(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(
            path
            for path in folder.iterdir()
            if not path.name.startswith((".", "~$")) and path.name.lower() not in _LITTER
        )


def _by_number(name: str) -> list[str | int]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
