"""The one cache: arrays, keyed by content and by every setting that shapes them."""

import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from motiontune.errors import InputError
from motiontune.storage import digest, write_bytes

Arrays: TypeAlias = dict[str, NDArray[Any]]
Key: TypeAlias = Mapping[str, object]

FORMAT_VERSION = 1


def _default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MOTIONTUNE_CACHE") or home / "motiontune").expanduser()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


@dataclass(frozen=True)
class Cache:
    """A folder that runs and processes share. An entry is a safetensors file and its CRC-32."""

    folder: Path = field(default_factory=_default_folder)

    def get(self, kind: str, key: Key) -> Arrays | None:
        """The entry, or None if it is missing or damaged."""
        try:
            stored = self._path(kind, key).read_bytes()
        except OSError:
            return None
        content, checksum = stored[:-4], stored[-4:]
        if not any(content[:8]) or _checksum(content) != checksum:
            return None
        return safetensors.numpy.load(content)

    def put(self, kind: str, key: Key, arrays: Arrays) -> None:
        content = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})
        try:
            write_bytes(self._path(kind, key), content + _checksum(content))
        except InputError as error:
            raise InputError(f"{error} This is the cache: MOTIONTUNE_CACHE moves it.") from error

    def fetch(self, kind: str, key: Key, build: Callable[[], Arrays]) -> Arrays:
        """The entry, built and stored first if need be."""
        arrays = self.get(kind, key)
        if arrays is None:
            arrays = build()
            self.put(kind, key, arrays)
        return arrays

    def _path(self, kind: str, key: Key) -> Path:
        name = digest(dict(key))
        return self.folder / f"v{FORMAT_VERSION}" / kind / name[:2] / name
