"""Scanning many files at once, and each content only once."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from motiontune.cache import Cache
from motiontune.errors import InputError
from motiontune.progress import bar
from motiontune.video import Scan, scan_video
from motiontune.video.files import content_digest
from motiontune.video.scan import SCAN_VERSION

WORKERS = min(8, os.cpu_count() or 1)
"""Files decoded at once. Each 4K decoder holds some hundreds of megabytes."""


@dataclass(frozen=True)
class Source:
    """A file that can be read."""

    digest: str
    scan: Scan


def scan_sources(paths: Iterable[Path], cache: Cache) -> dict[Path, Source | str]:
    """For each path, its source, or why it cannot be read."""
    paths, stop = list(dict.fromkeys(paths)), Event()
    pool = ThreadPoolExecutor(WORKERS)
    try:
        jobs = {path: pool.submit(_scan, path, cache, stop) for path in paths}
        with bar("Scanning clips", len(paths)) as progress:
            for job in as_completed(jobs.values()):
                job.result()
                progress.advance()
        return {path: job.result() for path, job in jobs.items()}
    finally:
        stop.set()  # After Ctrl-C, do not wait for the end of a long file.
        pool.shutdown(cancel_futures=True)


def _scan(path: Path, cache: Cache, stop: Event) -> Source | str:
    try:
        digest = content_digest(path)
        key = {"scan": SCAN_VERSION, "digest": digest}
        if arrays := cache.get("scan", key):
            fields: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
            return Source(digest, Scan(**fields))
        scan = scan_video(path, stop)
    except InputError as error:
        return str(error)
    # Outside the `try`: a full disk is no fault of this clip's, and must stop the command.
    cache.put("scan", key, {name: np.asarray(value) for name, value in asdict(scan).items()})
    return Source(digest, scan)
