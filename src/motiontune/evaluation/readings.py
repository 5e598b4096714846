"""Running the metrics' readers over video files, in threads. Results are cached by content."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from threading import Event, Lock
from typing import Any, TypeAlias

from motiontune.errors import InputError
from motiontune.evaluation.metrics.interface import AnyReader, FrameReader, Reader, Resources
from motiontune.files.cache import Arrays, Cache, Key
from motiontune.progress import bar
from motiontune.threads import map_threads, thread_count
from motiontune.video import Video, read_video
from motiontune.video.decode import MAX_FRAMES, Picture, decode
from motiontune.video.display import PIXELS_VERSION
from motiontune.video.read import chosen_frames, require_room

ReaderFactory: TypeAlias = Callable[[Resources], AnyReader]

_MOST_AHEAD = 64
"""How many videos' results may wait in memory for a slow model."""
_LARGE_BYTES, _LONG_FRAMES = 2**28, 4000
"""Only one video at a time is read that needs more memory, or has more frames, than this."""
_one_large_video = Lock()


class Readings:
    """Each reader's result for each video. A video is named by the digest of its file."""

    def __init__(self, sources: Iterable[ReaderFactory], resources: Resources) -> None:
        self._cache = Cache()
        self.readers = {source: resources.start(source) for source in sources}
        self._waiting: dict[ReaderFactory, dict[str, Any]] = {source: {} for source in self.readers}
        self.found: dict[ReaderFactory, dict[str, Arrays]] = {source: {} for source in self.readers}

    def gather(
        self, needs: dict[str, set[ReaderFactory]], files: dict[str, Path]
    ) -> dict[str, str]:
        """Fill `found` with what each video `needs`, and return why any could not be read."""
        work = {
            digest: missing
            for digest, sources in needs.items()
            if (missing := [source for source in sources if not self._recall(source, digest)])
        }

        def read(digest: str, stop: Event) -> list[Any] | InputError:
            try:
                return _read(files[digest], [self.readers[each] for each in work[digest]], stop)
            except _MetricRefused:
                raise
            except InputError as fault:
                return fault

        faults, results = {}, map_threads(read, work, thread_count(), _MOST_AHEAD)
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

    def _recall(self, source: ReaderFactory, digest: str) -> bool:
        key = self._key(source, digest)
        reading = self._cache.get("readings", key) if key else None
        if reading is not None:
            self.found[source][digest] = reading
        return reading is not None

    def _finish(self, source: ReaderFactory) -> None:
        batch, self._waiting[source] = self._waiting[source], {}
        readings = self.readers[source].finish(list(batch.values()))
        for digest, reading in zip(batch, readings, strict=True):
            self.found[source][digest] = reading
            if key := self._key(source, digest):
                self._cache.put("readings", key, reading)

    def _key(self, source: ReaderFactory, digest: str) -> Key | None:
        settings = self.readers[source].key
        if settings is None:
            return None
        return {"video": digest, "decoding": PIXELS_VERSION, "reader": dict(settings)}


class _MetricRefused(InputError):
    """A reader could not do its work. Unlike a fault in one file, this stops the scoring."""


def require_readable(path: Path, first: Picture, readers: Sequence[AnyReader]) -> None:
    """Refuse a file if the header, which comes with its `first` picture, says it is too long."""
    _require_length(path, first.header.expected_frames, _most_frames(first, readers))
    require_room(path, _held_bytes(first, readers))


def _read(path: Path, readers: Sequence[AnyReader], stop: Event) -> list[Any]:
    """Each reader's result for one file. All frames are held at once only if a `Reader` asks."""
    first = next(decode(path))
    large = _held_bytes(first, readers) > _LARGE_BYTES
    long = first.header.expected_frames > _LONG_FRAMES
    with _one_large_video if large or long else nullcontext():
        require_readable(path, first, readers)
        try:
            video = read_video(path) if _needs_whole(readers) else None
            return _measure(path, video, readers, _most_frames(first, readers), stop)
        except MemoryError as error:
            raise InputError(
                f"Scoring {path} ran out of memory. Trim it or scale it down."
            ) from error


def _measure(
    path: Path, video: Video | None, readers: Sequence[AnyReader], most: int, stop: Event
) -> list[Any]:
    meters = [reader.meter(path) for reader in readers if isinstance(reader, FrameReader)]

    def wanted(index: int) -> bool:
        if stop.is_set():
            raise CancelledError
        _require_length(path, index + 1, most)  # The header may give too few frames.
        return any(meter.wants(index) for meter in meters)

    if video is None:
        frames = chosen_frames(path, wanted)
    else:
        frames = ((index, frame) for index, frame in enumerate(video.frames) if wanted(index))
    for index, frame in frames:
        with _measuring(path):
            for meter in meters:
                if meter.wants(index):
                    meter.add(frame)
    with _measuring(path):
        results = (meter.result() for meter in meters)
        return [
            reader.prepare(video, path) if video and isinstance(reader, Reader) else next(results)
            for reader in readers
        ]


def _needs_whole(readers: Sequence[AnyReader]) -> bool:
    return any(isinstance(reader, Reader) for reader in readers)


def _held_bytes(first: Picture, readers: Sequence[AnyReader]) -> int:
    frames = first.header.expected_frames if _needs_whole(readers) else 0
    return frames * math.prod(first.display.size) * 3


def _most_frames(first: Picture, readers: Sequence[AnyReader]) -> int:
    area = math.prod(first.display.size)
    streaming = (reader for reader in readers if isinstance(reader, FrameReader))
    return min((min(r.most_frames, r.most_pixels // area) for r in streaming), default=MAX_FRAMES)


def _require_length(path: Path, frames: int, most: int) -> None:
    if frames > most:
        raise InputError(
            f"{path} is over the limit of {most:,} frames for these metrics at its size. Split it, "
            "or scale it down."
        )


@contextmanager
def _measuring(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _MetricRefused(f"Cannot score {path}. {error}") from error
