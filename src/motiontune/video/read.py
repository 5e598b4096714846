"""Reading a whole video, chosen frames of one, or a picture."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import repeat, takewhile
from pathlib import Path

import av
import numpy as np
import psutil
from numpy.typing import NDArray

from motiontune.errors import InputError
from motiontune.geometry import Size, evenly_spaced
from motiontune.progress import counted
from motiontune.video.decode import Picture, decode, nominal_fps
from motiontune.video.display import FrameConverter, Pixels, covering
from motiontune.video.interlacing import progressive

MAX_VIDEO_BYTES = 8 * 2**30
"""The most that `read_video` holds in memory. Reading a frame at a time has no such cap."""


@dataclass(frozen=True, eq=False)
class Video:
    """Frames as a player shows them."""

    frames: Pixels
    """RGB, uint8, (T, H, W, 3)."""
    fps: float

    def __post_init__(self) -> None:
        shape, dtype = self.frames.shape, self.frames.dtype
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3 or 0 in shape:
            raise InputError(f"A video's frames must be uint8 (T, H, W, 3), not {dtype} {shape}.")
        if not 0 < self.fps < float("inf"):
            raise InputError(f"A video's frame rate must be above 0, not {self.fps}.")

    def __repr__(self) -> str:
        count, height, width, _ = self.frames.shape
        return f"Video({counted(count, 'frame')} of {height}x{width} at {self.fps:.4g} fps)"


@dataclass(frozen=True, eq=False)
class Form:
    """A video's size and timing, without its pixels."""

    size: Size
    times: NDArray[np.float64]
    """Each frame's time in seconds, from 0."""
    fps: float

    @property
    def frames(self) -> int:
        return len(self.times)


class LongVideo(InputError):
    """A video lasts longer than its reader allows."""


def read_video(path: str | Path, size: Size | None = None, *, longest: float = math.inf) -> Video:
    """Every frame of a video, a picture or a folder of frames.

    Args:
        path: The file or folder.
        size: Height and width to cover and crop to. By default, the size that a player shows.
        longest: In seconds. A longer video is refused as soon as that much has been read.
    """
    path = Path(path)
    pixels, times = bytearray(), list[float]()
    for _, picture, frame in _converted(path, size, lambda index: True):
        if picture.time > longest:
            raise LongVideo(f"{path} lasts over {longest:g} s. Trim it.")
        if not times:
            expected = min(picture.header.expected_frames, longest * picture.header.fps)
            require_room(path, int(expected) * frame.nbytes)
        if len(pixels) + frame.nbytes > MAX_VIDEO_BYTES:  # A header may understate the length.
            raise _over_the_limit(path)
        pixels += frame.data  # Grows in place, where stacking a list would hold the video twice.
        times.append(picture.time)
    frames = np.frombuffer(pixels, np.uint8).reshape(-1, *frame.shape)
    return Video(frames, nominal_fps(np.array(times), picture.header))


def read_form(path: Path, longest: float = math.inf) -> Form:
    """The form of a video, or of its first `longest` seconds. Frames are counted by decoding."""
    pictures = takewhile(lambda picture: picture.time < longest, decode(path))
    first = next(pictures)
    times = np.array([first.time, *(picture.time for picture in pictures)])
    return Form(first.display.size, times, nominal_fps(times, first.header))


def read_thinned(path: Path, most: int) -> Video:
    """A video of any length, as at most `most` evenly spaced frames that last as long."""
    form = read_form(path)
    count = min(most, form.frames)
    shape = (count, *form.size, 3)
    require_room(path, math.prod(shape))
    frames = np.empty(shape, np.uint8)
    for place, frame in enumerate(play_frames(path, evenly_spaced(form.frames, count))):
        frames[place] = frame
    return Video(frames, form.fps * (count / form.frames))


def read_frames(path: str | Path, indices: Sequence[int], size: Size | None = None) -> Pixels:
    """The frames numbered `indices`, in that order, covering `size`: uint8 (T, H, W, 3)."""
    frames = dict(stream_frames(path, indices, size))
    return np.stack([frames[index] for index in indices])


def read_image(path: str | Path, size: Size | None = None) -> Pixels:
    """A picture, or the first frame of a video, upright and covering `size`: uint8 (H, W, 3)."""
    return read_frames(path, [0], size)[0]


def stream_frames(
    path: str | Path, indices: Collection[int], size: Size | None = None
) -> Iterator[tuple[int, Pixels]]:
    """Each frame in `indices` with its number, in the file's order, holding one at a time."""
    path, wanted = Path(path), set(map(int, indices))
    for index, frame in chosen_frames(path, wanted.__contains__, size):
        yield index, frame
        wanted.remove(index)
        if not wanted:
            return
    if wanted:
        raise InputError(f"{path} has no frame {min(wanted)}. If it has just changed, run again.")


def play_frames(path: Path, indices: Sequence[int], size: Size | None = None) -> Iterator[Pixels]:
    """The frames numbered `indices`, which may repeat but never decrease, one at a time."""
    showings = Counter(indices)
    for index, frame in stream_frames(path, showings, size):
        yield from repeat(frame, showings[index])


def chosen_frames(
    path: Path, wanted: Callable[[int], bool], size: Size | None = None
) -> Iterator[tuple[int, Pixels]]:
    """Each frame whose number is `wanted`, with that number. Only those are converted to RGB."""
    return ((index, pixels) for index, _, pixels in _converted(path, size, wanted))


def thumbnails(path: Path, least: Size) -> Iterator[tuple[Picture, Pixels]]:
    """Every stored picture, uncropped and in rough colour, just large enough to cover `least`."""
    screen = None
    with _converting(path):
        for picture in decode(path):
            screen = screen or FrameConverter(covering(picture.display.size, least), rough=True)
            yield picture, screen.show(picture.frame, picture.display)


def require_room(path: Path, pixel_bytes: int) -> None:
    """Refuse to hold this much of a video if it is over the limit, or memory is short."""
    if pixel_bytes > MAX_VIDEO_BYTES:
        raise _over_the_limit(path)
    needed = pixel_bytes + pixel_bytes // 4  # A growing buffer reserves more than it holds.
    with suppress(MemoryError):
        np.empty(needed, np.uint8)  # This fills no memory, but fails under a cap such as ulimit's.
        if needed <= psutil.virtual_memory().available:
            return
    raise InputError(
        f"{path} needs {needed / 2**30:.1f} GiB of memory to be read whole, and less is free. "
        "Trim it or scale it down."
    )


def _converted(
    path: Path, size: Size | None, wanted: Callable[[int], bool]
) -> Iterator[tuple[int, Picture, Pixels]]:
    screen = None
    with _converting(path):
        for index, (picture, frame) in enumerate(progressive(decode(path))):
            screen = screen or FrameConverter(size or picture.display.size)
            if wanted(index):
                yield index, picture, screen.show(frame, picture.display)


def _over_the_limit(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of {MAX_VIDEO_BYTES // 2**30} GiB of pixels for a video "
        "that is read whole. Trim it or scale it down."
    )


@contextmanager
def _converting(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is unreadable: its size or colour format cannot be converted to RGB. "
            "Convert it to H.264."
        ) from error
