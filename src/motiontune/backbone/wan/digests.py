"""Hashes of model files, which are too large to read at every start."""

from functools import cache as memoised
from pathlib import Path

import numpy as np

from motiontune.files.cache import Cache
from motiontune.files.storage import file_digest, reading


def remembered_digest(path: Path, cache: Cache) -> str:
    """The file's SHA-256. It is cached, and computed again only when the file changes."""
    with reading(path):
        status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_ctime_ns, cache)


@memoised  # A job asks several times, and the cache on disk may be read-only.
def _digest(path: Path, size: int, changed: int, cache: Cache) -> str:
    key = {"path": str(path), "size": size, "changed": changed}
    entry = cache.fetch(
        "digests", key, lambda: {"sha256": np.frombuffer(bytes.fromhex(file_digest(path)), "u1")}
    )
    return entry["sha256"].tobytes().hex()
