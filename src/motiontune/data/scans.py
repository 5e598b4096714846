"""Scanning many files in threads. A scan is cached under the content of its file."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.progress import bar
from motiontune.threads import map_threads, thread_count
from motiontune.video import Scan, scan_video
from motiontune.video.display import PIXELS_VERSION
from motiontune.video.files import content_digest
from motiontune.video.scan import SCAN_VERSION


@dataclass(frozen=True)
class Source:
    """A readable file: the SHA-256 of its content, and its scan."""

    digest: str
    scan: Scan


def scan_sources(paths: Iterable[Path], cache: Cache) -> dict[Path, Source | str]:
    """For each path, its digest and scan, or a sentence on why it cannot be read."""
    paths, scanned = list(dict.fromkeys(paths)), {}
    results = map_threads(partial(_scan, cache), paths, thread_count(), ahead=len(paths))
    with closing(results), bar("Scanning clips", len(paths)) as progress:
        for path, result in zip(paths, results, strict=True):
            scanned[path] = result
            progress.advance()
    return scanned


def _scan(cache: Cache, path: Path, stop: Event) -> Source | str:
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
