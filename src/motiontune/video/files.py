"""Which files are videos, pictures and frames."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from motiontune.errors import InputError
from motiontune.files.outputs import folder_mark
from motiontune.files.storage import digest, file_digest, reading
from motiontune.geometry import Size

_VIDEO = re.compile(
    r"\.(3g2|3gp|apng|asf|avi|dv|flv|gif|m2ts|m4v|mkv|mov|mp4|mpe?g|mts|mxf|nut|ogv|qt|ts|vob|webm"
    r"|wmv|y4m)",
    re.IGNORECASE,
)
_IMAGE = re.compile(r"\.(avif|bmp|jpe?g|png|tiff?|webp)", re.IGNORECASE)
_WEBP_ANIMATED = 0b10
_LITTER = frozenset(
    {
        "__macosx",
        "$recycle.bin",
        "system volume information",
        "@eadir",
        "lost+found",
        "thumbs.db",
        "desktop.ini",
    }
)


def is_video(path: Path) -> bool:
    if path.suffix.lower() == ".webp":
        return animated_webp_size(path) is not None
    return bool(_VIDEO.fullmatch(path.suffix))


def is_image(path: Path) -> bool:
    return bool(_IMAGE.fullmatch(path.suffix)) and not is_video(path)


def animated_webp_size(path: Path) -> Size | None:
    """The height and width of an animated WebP. None for any other file, or one that is missing."""
    head = b""
    with suppress(OSError):
        if path.is_file():  # Opening a pipe could wait for ever.
            with path.open("rb") as file:
                head = file.read(30)
    # The chunk VP8X has a byte of flags, and then each side less one, in three bytes.
    if len(head) < 30 or head[8:16] != b"WEBPVP8X" or not head[20] & _WEBP_ANIMATED:
        return None
    return int.from_bytes(head[27:], "little") + 1, int.from_bytes(head[24:27], "little") + 1


def find_videos(folder: str | Path) -> list[Path]:
    """The videos in `folder` and below, in order of their paths."""
    files, _ = find_files(Path(folder), holds_no_footage)
    return list(filter(is_video, files))


def holds_no_footage(folder: Path) -> bool:
    """Whether motiontune has marked `folder` as a run or a comparison."""
    return any(os.access(folder_mark(folder, kind), os.F_OK) for kind in ("run", "comparison"))


def find_files(folder: Path, skips: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    """The files in `folder` and below, and the sub-folders that `skips` kept it out of.

    Links are followed. Hidden files, and what a system leaves behind, are left out.
    """
    with reading(folder):
        found = list(_walk(folder, frozenset(), skips))
        return list(filterfalse(Path.is_dir, found)), list(filter(Path.is_dir, found))


def frame_files(folder: Path) -> list[Path]:
    """The pictures of a folder of frames, with `2.png` before `10.png`."""
    pictures = [path for path in _entries(folder) if is_image(path) and not path.is_dir()]
    return sorted(pictures, key=lambda path: _by_number(path.name))


def content_digest(path: Path) -> str:
    """The SHA-256 of a video, a picture or a folder of frames, whatever its name."""
    if path.is_dir():
        return digest([content_digest(picture) for picture in frame_files(path)])
    check_ordinary(path)
    return file_digest(path)


def check_ordinary(path: Path) -> None:
    """Refuse an empty file, and a pipe or a device, which could be read for ever."""
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not an ordinary file. Save the video to a file first.")
    if not status.st_size:
        raise InputError(f"{path} is unreadable: it is empty. Copy or download it again.")


def _walk(
    folder: Path, ancestors: frozenset[Path], skips: Callable[[Path], bool]
) -> Iterator[Path]:
    ancestors |= {folder.resolve()}
    for path in _entries(folder):
        if not path.is_dir() or skips(path):
            yield path
        elif path.resolve() not in ancestors:
            yield from _walk(path, ancestors, skips)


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
