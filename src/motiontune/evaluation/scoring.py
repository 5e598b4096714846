"""Scoring video files: from each reader's readings to each metric's values."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from motiontune.errors import InputError
from motiontune.evaluation.metrics.interface import (
    FrameReader,
    Meter,
    Metric,
    ReferenceMetric,
    Resources,
    SetMetric,
    VideoMetric,
)
from motiontune.evaluation.metrics.registry import DEFAULT_METRICS, select
from motiontune.evaluation.readings import Readings, require_readable
from motiontune.files.cache import Arrays
from motiontune.video.decode import decode
from motiontune.video.display import Pixels
from motiontune.video.files import content_digest

MetricValues: TypeAlias = dict[str, float | None]
"""By metric name; None where the metric is undefined."""

BLANK_DEVIATION = 2.0
"""In a blank video, no frame has a colour whose standard deviation reaches this many levels."""


@dataclass(frozen=True)
class Measured:
    videos: dict[Path, MetricValues]
    sets: MetricValues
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
    readings = Readings(
        [_blankness, *(metric.reader for metric in chosen)], resources or Resources()
    )
    faults = readings.gather(needs, {digest: path for path, digest in digests.items()})

    skipped = {path: faults[digest] for path, digest in digests.items() if digest in faults}
    for group in (paths, reference):
        unread = [path for path in group if path in skipped]
        for path in unread:
            if path not in optional or len(unread) == len(group):
                raise InputError(skipped[path])

    videos: dict[Path, MetricValues] = {path: {} for path in paths if path not in skipped}
    clips = [path for path in reference if path not in skipped]
    sets: MetricValues = {}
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


def require_scorable(paths: Iterable[Path], metrics: list[Metric], resources: Resources) -> None:
    """Refuse at once any file that its header shows to be too long for `metrics`."""
    readers = [resources.start(metric.reader) for metric in metrics]
    for path in paths:
        try:
            first = next(decode(path))
        except InputError:
            continue  # An unreadable file is reported later, when it is read.
        require_readable(path, first, readers)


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


class _Blankness(Meter):
    def __init__(self) -> None:
        self._blank = True

    def wants(self, index: int) -> bool:
        return self._blank

    def add(self, frame: Pixels) -> None:
        self._blank = bool(cv2.meanStdDev(frame)[1].max() < BLANK_DEVIATION)

    def result(self) -> Arrays:
        return {"blank": np.array(self._blank)}


def _blankness(_: Resources) -> FrameReader:
    return FrameReader({"blank": BLANK_DEVIATION}, lambda _: _Blankness())
