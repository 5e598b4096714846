"""The one cache: arrays, keyed by content and by every setting that shapes them."""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from motiontune.errors import InputError
from motiontune.files.eviction import Evictor
from motiontune.files.storage import digest, write_bytes, writing
from motiontune.progress import is_news, say

Arrays: TypeAlias = dict[str, NDArray[Any]]
Key: TypeAlias = Mapping[str, object]

FORMAT_VERSION = 1
DEFAULT_GB = 50

_REMEDY = "Set MOTIONTUNE_CACHE to a folder that has room and can be written."


def _default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MOTIONTUNE_CACHE") or home / "motiontune").expanduser()


def _default_limit() -> float:
    text = os.environ.get("MOTIONTUNE_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 2**30
    raise InputError(
        f"MOTIONTUNE_CACHE_GB cannot be {text!r}. Set it to a number, such as {DEFAULT_GB}."
    )


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


@dataclass(frozen=True)
class Cache:
    """A folder that runs and processes share. An entry is a safetensors file and its CRC-32."""

    folder: Path = field(default_factory=_default_folder)
    limit: float = field(default_factory=_default_limit)
    """In bytes."""
    required: bool = False
    """Whether an entry that cannot be stored stops the job."""

    def for_training(self) -> Self:
        """This cache, but raising if it cannot store an entry, since training reads each often."""
        return replace(self, required=True)

    def get(self, kind: str, key: Key) -> Arrays | None:
        """The entry, or None if it is missing or damaged."""
        path = self._path(kind, key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        content, checksum = stored[:-4], stored[-4:]
        if not any(content[:8]) or _checksum(content) != checksum:
            return None
        with suppress(OSError):
            os.utime(path)
        return safetensors.numpy.load(content)

    def put(self, kind: str, key: Key, arrays: Arrays) -> bool:
        """Store the entry if the cache can be written, and return whether it could."""
        content = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})
        stored = content + _checksum(content)
        try:
            write_bytes(self._path(kind, key), stored)
        except InputError as error:
            self._cannot_write(error)
            return False
        self.evictor.count(len(stored))
        return True

    def fetch(self, kind: str, key: Key, build: Callable[[], Arrays]) -> Arrays:
        """The entry, built and stored first if need be."""
        arrays = self.get(kind, key)
        if arrays is None:
            arrays = build()
            self.put(kind, key, arrays)
        return arrays

    def writable_folder(self, name: str) -> Path:
        """The cache's sub-folder `name`, or a new temporary folder if that cannot be written."""
        folder = self.folder / name
        try:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
        except InputError as error:
            self._cannot_write(error)
            return Path(tempfile.mkdtemp(prefix="motiontune-"))
        return folder

    @contextmanager
    def page_folder(self, clips: Path) -> Iterator[Path]:
        """The folder for the page that `check` writes. The page counts towards the cache's size."""
        folder = self.writable_folder(f"checks/{digest(str(clips.resolve()))[:12]}")
        yield folder
        self.evictor.count((folder / "report.html").stat().st_size)

    @property
    def evictor(self) -> Evictor:
        return Evictor(self.folder, self.limit)

    def _path(self, kind: str, key: Key) -> Path:
        name = digest(dict(key))
        return self.folder / f"v{FORMAT_VERSION}" / kind / name[:2] / name

    def _cannot_write(self, error: InputError) -> None:
        reason = getattr(error.__cause__, "strerror", None) or "the system refuses"
        fault = f"Cannot write to the cache, {self.folder}: {reason}."
        if self.required:
            raise InputError(
                f"{fault} Training keeps its encoded clips there. {_REMEDY}"
            ) from error
        if is_news(("unwritable", self.folder)):
            say(f"{fault} Nothing is kept for next time. {_REMEDY}")
