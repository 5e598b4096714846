"""What a user's files say about each clip, before any video is opened."""

import os
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from motiontune.errors import InputError
from motiontune.files.storage import read_text
from motiontune.video.files import frame_files, is_image, is_video

MAX_CAPTION_BYTES = 64 * 2**10
SHARED_CAPTION = "default.txt"
"""The caption of every clip in its folder that has no caption file of its own."""
_NEAR_MISSES = (".txt.txt", ".rtf", ".txt.rtf", ".docx", ".caption")


@dataclass(frozen=True)
class Entry:
    """A video, a picture or a folder of frames, with one caption."""

    path: Path
    caption: str = ""
    domain: str = ""
    start: float | None = None
    end: float | None = None
    """Seconds since the first frame. The frame at `start` is used, and the one at `end` is not."""
    fps: float | None = None
    """The rate of a folder of frames."""
    missing: str | None = None
    """Why there is no file at `path`."""
    uncaptioned: str | None = None
    """Why there is no caption."""
    shared: Path | None = None
    """The folder's caption file, if the caption is from there."""
    group: str = ""
    """The take that the entry is from. Entries that share a group are held out together."""
    start_frame: int | None = None
    end_frame: int | None = None
    """In place of `start` and `end`. Frames count from 0, and the one at the end is not used."""


def clean_text(text: str) -> str:
    """`text` on one line, in the same code points whichever editor saved it."""
    text = text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
    text = re.sub(r"[\x00\x1a\u200b\ufeff]", "", unicodedata.normalize("NFC", text))
    return " ".join(text.split())


class Locator:
    """Finds files by names that may have been written on another system.

    Windows and macOS ignore letter case, and macOS stores accents apart from their letters.
    """

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._owners: dict[Path, Path | None] = {}

    def find(self, folder: Path, name: str) -> Path | None:
        """`folder / name`, or else the only file that differs from it just in case or encoding."""
        if os.access(folder / name, os.F_OK):
            return folder / name
        found = folder
        for part in Path(name.replace("\\", "/")).parts:
            if os.access(found / part, os.F_OK):
                found /= part
            elif len(matches := self._listing(found).get(_fold(part), [])) == 1:
                found = matches[0]
            else:
                return None
        return found

    def caption_file(self, clip: Path) -> Path | None:
        """`a.txt` for `a.mp4`, or else `a.mp4.txt`, which is also the form for a folder."""
        names = [clip.name] if clip.is_dir() else [clip.stem, clip.name]
        files = (self.find(clip.parent, f"{name}.txt") for name in names)
        return next((file for file in files if file and file.is_file()), None)

    def captioned(self, entry: Entry) -> Entry:
        """`entry` with the text of its caption file, or else of default.txt. Raises if empty."""
        own = self.caption_file(entry.path)
        file = own or self._shared_caption_file(entry.path)
        caption = clean_text(read_text(file, MAX_CAPTION_BYTES))
        if not caption:
            raise InputError(f"No caption: {file.name} is empty. Describe the clip in it.")
        if caption.startswith("{\\rtf"):
            raise InputError(f"No caption: {file.name} is rich text. Save it as plain text.")
        return replace(entry, caption=caption, shared=None if own else file)

    def _shared_caption_file(self, clip: Path) -> Path:
        """The folder's default.txt. Raises if the clip has a caption under a wrong name."""
        name = clip.name if clip.is_dir() else clip.stem
        for suffix in _NEAR_MISSES:
            if file := self.find(clip.parent, name + suffix):
                raise InputError(f"No caption. Save {file.name} as plain text, named {name}.txt.")
        file = self.find(clip.parent, SHARED_CAPTION)
        if file is None:
            raise InputError(
                f"No caption. Describe it in {name}.txt, or all such clips in {SHARED_CAPTION}, "
                "beside it."
            )
        if owner := self._owner(file):
            raise InputError(
                f"No caption: {file.name} belongs to {owner.name}. Describe it in {name}.txt."
            )
        return file

    def _owner(self, caption: Path) -> Path | None:
        """The video, picture or folder of frames that a caption file is named after."""
        if caption not in self._owners:
            stem, beside = _fold(caption.stem), self._listing(caption.parent)
            paths = [path for group in beside.values() for path in group]
            clips = [p for p in paths if (is_video(p) or is_image(p)) and _fold(p.stem) == stem]
            clips += [p for p in beside.get(stem, []) if p.is_dir() and frame_files(p)]
            self._owners[caption] = min(clips, default=None)
        return self._owners[caption]

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            if os.access(folder, os.R_OK) and folder.is_dir():
                for path in folder.iterdir():
                    listing.setdefault(_fold(path.name), []).append(path)
        return self._listings[folder]


def _fold(name: str) -> str:
    # Bytes that are not text stay distinct, or one clip could get another's caption.
    return clean_text(name.encode(errors="backslashreplace").decode()).casefold()
