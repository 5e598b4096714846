"""Hashes of model files, which are too large to read at every start."""

from pathlib import Path

import numpy as np

from motiontune.cache import Cache
from motiontune.storage import file_digest, reading


def remembered_digest(path: Path, cache: Cache) -> str:
    """The file is hashed again only when it changes."""
    with reading(path):
        status = path.stat()
    key = {"path": str(path.resolve()), "size": status.st_size, "changed": status.st_ctime_ns}
    entry = cache.fetch(
        "digests", key, lambda: {"sha256": np.frombuffer(bytes.fromhex(file_digest(path)), "u1")}
    )
    return entry["sha256"].tobytes().hex()
