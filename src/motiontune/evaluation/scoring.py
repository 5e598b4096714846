"""Scoring video files: each decoded once, in parallel, models in batches, cached by content."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np

from motiontune.cache import Arrays, Cache, Key
from motiontune.data.threads import map_ahead, thread_count
from motiontune.errors import InputError
from motiontune.evaluation.metrics.interface import (
    Metric,
    Reader,
    ReferenceMetric,
    Resources,
    SetMetric,
    VideoMetric,
)
from motiontune.evaluation.metrics.registry import DEFAULT_METRICS, select
from motiontune.progress import bar
from motiontune.video import Video, read_video
from motiontune.video.files import content_digest

Values: TypeAlias = dict[str, float | None]
"""By metric name; None where the metric is undefined."""

Source: TypeAlias = Callable[[Resources], Reader]

BLANK_DEVIATION = 2.0
"""In a blank video, no frame has a colour whose standard deviation reaches this many levels."""

_DECODING_VERSION = 1


@dataclass(frozen=True)
class Measured:
    videos: dict[Path, Values]
    sets: Values
    """The metrics of all the videos together."""
    weights: dict[str, str]
    """By family, the SHA-256 of each learned metric's weights."""
    skipped: dict[Path, str]
    """Why each optional file could not be read."""


def score_files(
    paths: Sequence[Path],
    metrics: Iterable[str] = DEFAULT_METRICS,
    *,
    reference: Sequence[Path] = (),
    resources: Resources | None = None,
    optional: Collection[Path] = (),
) -> Measured:
    """Score `paths` on `metrics`, which are names or families.

    A file that is not a readable video is an error, unless it is among the `optional`.
    """
    chosen = select(metrics)
    relative = [metric for metric in chosen if not isinstance(metric, VideoMetric)]
    require_clips([metric.name for metric in relative], bool(reference))
    reference = reference if relative else ()

    digests = {path: content_digest(path) for path in (*paths, *reference)}
    needs = {digests[path]: {metric.reader for metric in relative} for path in reference}
    needs |= {digests[path]: {_blankness, *(m.reader for m in chosen)} for path in paths}
    readings = _Readings(
        [_blankness, *(metric.reader for metric in chosen)], resources or Resources()
    )
    faults = readings.gather(needs, {digest: path for path, digest in digests.items()})

    skipped = {path: faults[digest] for path, digest in digests.items() if digest in faults}
    for group in (paths, reference):
        unread = [path for path in group if path in skipped]
        for path in unread:
            if path not in optional or len(unread) == len(group):
                raise InputError(skipped[path])

    videos: dict[Path, Values] = {path: {} for path in paths if path not in skipped}
    clips = [path for path in reference if path not in skipped]
    sets: Values = {}
    for metric in chosen:
        by_digest = readings.found[metric.reader]
        real = [by_digest[digests[path]] for path in clips] if metric in relative else []
        if isinstance(metric, SetMetric):
            made = [by_digest[digests[path]] for path in videos]
            sets[metric.name] = _defined(metric.value(made, real))
            continue
        for path, values in videos.items():
            blank = readings.found[_blankness][digests[path]]["blank"].item()
            values[metric.name] = _video_value(metric, by_digest[digests[path]], real, blank)
    keys = {m.family or m.name: readings.readers[m.reader].key or {} for m in chosen}
    weights = {family: str(key["weights"]) for family, key in keys.items() if "weights" in key}
    return Measured(videos, sets, weights, skipped)


def require_clips(distances: Sequence[str], has_clips: bool) -> None:
    """Refuse the metrics named in `distances` if there are no real clips."""
    if distances and not has_clips:
        raise InputError(f"{distances[0]} needs real clips. Give them with --reference.")


def _video_value(metric: Metric, reading: Arrays, real: list[Arrays], blank: bool) -> float | None:
    if blank and not metric.defined_on_blank:
        return None
    if isinstance(metric, ReferenceMetric):
        return _defined(metric.value(reading, real))
    assert isinstance(metric, VideoMetric)
    return _defined(metric.value(reading))


def _defined(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _blankness(_: Resources) -> Reader:
    def read(video: Video, _: Path) -> Arrays:
        flat = (cv2.meanStdDev(frame)[1].max() < BLANK_DEVIATION for frame in video.frames)
        return {"blank": np.array(all(flat))}

    return Reader({"blank": BLANK_DEVIATION}, read)


class _Readings:
    """What each reader makes of each video. A video is known by the digest of its file."""

    def __init__(self, sources: Iterable[Source], resources: Resources) -> None:
        self._cache = Cache()
        self.readers = {source: resources.start(source) for source in sources}
        self._waiting: dict[Source, dict[str, Any]] = {source: {} for source in self.readers}
        self.found: dict[Source, dict[str, Arrays]] = {source: {} for source in self.readers}

    def gather(self, needs: dict[str, set[Source]], files: dict[str, Path]) -> dict[str, str]:
        """Fill `found`, and return why any video could not be read."""
        work = {
            digest: missing
            for digest, sources in needs.items()
            if (missing := [source for source in sources if not self._recall(source, digest)])
        }

        def prepare(digest: str) -> list[Any] | InputError:
            try:
                video = read_video(files[digest])
            except InputError as fault:
                return fault
            try:
                return [self.readers[s].prepare(video, files[digest]) for s in work[digest]]
            except InputError as error:
                raise InputError(f"Cannot score {files[digest]}. {error}") from error

        faults, results = {}, map_ahead(prepare, work, thread_count())
        with bar("Scoring", len(work)) as progress, closing(results):
            for digest, prepared in zip(work, results, strict=True):
                if isinstance(prepared, InputError):
                    faults[digest] = str(prepared)
                else:
                    for source, item in zip(work[digest], prepared, strict=True):
                        self._waiting[source][digest] = item
                        if len(self._waiting[source]) == self.readers[source].batch:
                            self._finish(source)
                progress.advance()
            for source in self.readers:
                if self._waiting[source]:
                    self._finish(source)
        return faults

    def _recall(self, source: Source, digest: str) -> bool:
        key = self._key(source, digest)
        reading = self._cache.get("readings", key) if key else None
        if reading is not None:
            self.found[source][digest] = reading
        return reading is not None

    def _finish(self, source: Source) -> None:
        batch, self._waiting[source] = self._waiting[source], {}
        readings = self.readers[source].finish(list(batch.values()))
        for digest, reading in zip(batch, readings, strict=True):
            self.found[source][digest] = reading
            if key := self._key(source, digest):
                self._cache.put("readings", key, reading)

    def _key(self, source: Source, digest: str) -> Key | None:
        settings = self.readers[source].key
        if settings is None:
            return None
        return {"video": digest, "decoding": _DECODING_VERSION, "reader": dict(settings)}
