"""Scanning many files at once, and each content only once."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.threads import map_threads
from motiontune.video import Scan, scan_video
from motiontune.video.display import PIXELS_VERSION
from motiontune.video.files import content_digest
from motiontune.video.scan import SCAN_VERSION


@dataclass(frozen=True)
class Source:
    """A file that can be read."""

    digest: str
    scan: Scan


def scan_sources(paths: Iterable[Path], cache: Cache) -> dict[Path, Source | str]:
    """For each path, its source, or why it cannot be read."""
    paths = list(dict.fromkeys(paths))
    sources = map_threads(lambda path, stop: _scan(path, cache, stop), paths, "Scanning clips")
    return dict(zip(paths, sources, strict=True))


def _scan(path: Path, cache: Cache, stop: Event) -> Source | str:
    try:
        digest = content_digest(path)
        key = {"scan": SCAN_VERSION, "pixels": PIXELS_VERSION, "digest": digest}
        if arrays := cache.get("scan", key):
            fields: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
            return Source(digest, Scan(**fields))
        scan = scan_video(path, stop)
    except InputError as error:
        return str(error)
    cache.put("scan", key, {name: np.asarray(value) for name, value in asdict(scan).items()})
    return Source(digest, scan)
