"""Windows, the frames of a clip that make one training sample, and reading their pixels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from threading import Event, Lock
from typing import TypeAlias, TypeVar

import numpy as np

from motiontune.data.buckets import bucket
from motiontune.data.camera.paths import MovingCamera
from motiontune.data.camera.warping import steady
from motiontune.geometry import Geometry, Size
from motiontune.threads import map_threads, thread_count
from motiontune.video import read_frames
from motiontune.video.display import PIXELS_VERSION, Pixels
from motiontune.video.read import stream_frames

Result = TypeVar("Result")

_PIXEL_BUDGET = 2**31
"""The most bytes of windows in memory at once. Each thread holds up to four windows."""


@dataclass(frozen=True)
class WindowRequest:
    """What a model and the settings ask of each clip."""

    geometry: Geometry
    fps: float
    """The model's rate. Faster clips are thinned to it."""
    max_frames: int
    frames: int | None
    """Exactly this many, or None for as many as the clip and `max_frames` allow."""
    size: Size
    explicit_size: bool = False
    """Whether the user chose `size`. Only then are small clips enlarged to fill a bucket."""
    buckets: bool = True
    """Whether each clip keeps its shape, at the area of `size`, or is cropped to `size`."""

    def __post_init__(self) -> None:
        self.geometry.check_size(self.size)
        if self.frames is not None:
            self.geometry.check_frames(self.frames)

    def size_for(self, clip: Size) -> Size:
        if not self.buckets:
            return self.size
        return bucket(clip, self.size, self.geometry.token_width, enlarge=self.explicit_size)


@dataclass(frozen=True)
class Window:
    """Frames of one file, at one size. Equal windows have equal pixels."""

    path: Path = field(compare=False)
    digest: str
    indices: tuple[int, ...]
    size: Size
    fps: float = field(compare=False)
    camera: MovingCamera | None = None
    """None unless the camera has been followed, and found to move."""

    @property
    def frames(self) -> int:
        return len(self.indices)

    @property
    def identity(self) -> dict[str, object]:
        """Which frames these are. It seeds noise, so it must stay the same in every release."""
        frames = {"digest": self.digest, "indices": list(self.indices), "size": list(self.size)}
        return {"pixels": 1, **frames}

    @property
    def key(self) -> dict[str, object]:
        """What its pixels depend on, for a cache key. Names and captions play no part."""
        key = {**self.identity, "pixels": PIXELS_VERSION}
        return {**key, "steadied": self.camera.key} if self.camera and self.is_steadied else key

    @property
    def is_steadied(self) -> bool:
        return self.camera is not None and self.camera.steadied

    @property
    def camera_moves(self) -> bool:
        """Whether the camera is known to move in the pixels that `read` gives."""
        return self.camera is not None and not self.camera.steadied

    def read(self) -> Pixels:
        """RGB, uint8, (T, H, W, 3)."""
        return _finished(self, read_frames(self.path, _needed(self), self.size))


def _needed(window: Window) -> tuple[int, ...]:
    """The frames of the file that a window's pixels are made from."""
    return window.camera.indices if window.camera and window.is_steadied else window.indices


def _finished(window: Window, needed: Pixels) -> Pixels:
    if window.camera and window.is_steadied:
        return steady(needed, window.camera.poses)[window.camera.places(window.indices)]
    return needed


def read_windows(windows: Iterable[Window]) -> Iterator[tuple[Window, Pixels]]:
    """Each distinct window with its pixels, decoding each file once.

    Windows come in the order in which they are completed, and only those under way are held.
    """
    for group in _by_file(windows):
        places = defaultdict(list)
        for window in group:
            for place, index in enumerate(_needed(window)):
                places[index].append((window, place))
        filling: dict[Window, Pixels] = {}
        for index, frame in stream_frames(group[0].path, places, group[0].size):
            for window, place in places[index]:
                if place == 0:
                    filling[window] = np.empty((len(_needed(window)), *frame.shape), np.uint8)
                filling[window][place] = frame
                if place == len(filling[window]) - 1:
                    yield window, _finished(window, filling.pop(window))


_Turn: TypeAlias = tuple[Lock, Iterator[tuple[Window, Pixels]]]
"""The reader of one file, from which a thread takes one window while it holds the lock."""


def map_windows(
    work: Callable[[Window, Pixels], Result], windows: Iterable[Window]
) -> Iterator[Result]:
    """`work` on each distinct window, in no set order. Decoding and `work` both run in threads.

    Each file is decoded once. Threads take turns at a long one, and work on its windows at once.
    """
    files = _by_file(windows)
    pixels = (w.frames * w.size[0] * w.size[1] * 3 for file in files for w in file)
    threads = min(thread_count(), max(_PIXEL_BUDGET // (4 * max(pixels, default=1)), 1))

    def turns() -> Iterator[_Turn]:
        """A turn for each window. They alternate between as many files as there are threads."""
        for start in range(0, len(files), threads):
            opened = [
                (len(file), Lock(), read_windows(file)) for file in files[start : start + threads]
            ]
            for turn in range(max(count for count, _, _ in opened)):
                yield from ((lock, reader) for count, lock, reader in opened if turn < count)

    def take(turn: _Turn, _stop: Event) -> list[Result]:
        lock, reader = turn
        with lock:
            read = list(islice(reader, 1))  # Empty if the file has failed in another thread.
        return [work(window, frames) for window, frames in read]

    # Twice as many turns as threads keep them busy while a slow window holds up those behind it.
    return chain.from_iterable(map_threads(take, turns(), threads, ahead=2 * threads))


def _by_file(windows: Iterable[Window]) -> list[list[Window]]:
    """The distinct windows, grouped by the pass of the decoder that gives them."""
    groups = defaultdict(list)
    for window in dict.fromkeys(windows):
        groups[window.digest, window.size].append(window)
    return list(groups.values())
