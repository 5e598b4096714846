"""Reading a whole video, chosen frames of one, or a picture."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from motiontune.errors import InputError
from motiontune.geometry import Size, evenly_spaced
from motiontune.progress import counted
from motiontune.video.decode import Picture, decode, nominal_fps
from motiontune.video.display import Pixels, Screen

MAX_VIDEO_BYTES = 8 * 2**30
"""The most that `read_video` holds in memory. Training and `check` stream, and have no such cap."""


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
    pixels, times = bytearray(), []
    for picture, frame in show(path, size):
        if picture.time > longest:
            raise LongVideo(f"{path} lasts over {longest:g} s. Trim it.")
        _require_room(path, len(pixels) + frame.nbytes)
        pixels += frame.data  # Grows in place, where stacking a list would hold the video twice.
        times.append(picture.time)
    frames = np.frombuffer(pixels, np.uint8).reshape(-1, *frame.shape)
    return Video(frames, nominal_fps(np.array(times), picture.header))


def read_thinned(path: Path, most: int) -> Video:
    """A video of any length, as at most `most` evenly spaced frames that last as long."""
    first, times = next(decode(path)), np.array([picture.time for picture in decode(path)])
    count = min(most, len(times))
    shape = (count, *first.display.size, 3)
    _require_room(path, math.prod(shape))
    frames = np.empty(shape, np.uint8)
    for place, (_, frame) in enumerate(stream_frames(path, evenly_spaced(len(times), count))):
        frames[place] = frame
    return Video(frames, nominal_fps(times, first.header) * (count / len(times)))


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


def chosen_frames(
    path: Path, wanted: Callable[[int], bool], size: Size | None = None
) -> Iterator[tuple[int, Pixels]]:
    """Each frame whose number is `wanted`, with that number. The others are not made into RGB."""
    screen = None
    for index, picture in enumerate(decode(path)):
        screen = screen or Screen(size or picture.display.size)
        if wanted(index):
            with _converting(path):
                frame = screen.show(picture.frame, picture.display)
            yield index, frame


def show(path: Path, size: Size | None, rough: bool = False) -> Iterator[tuple[Picture, Pixels]]:
    """Every stored picture, with its pixels at `size` or else at the size that a player shows."""
    screen = None
    for picture in decode(path):
        screen = screen or Screen(size or picture.display.size, rough)
        with _converting(path):
            frame = screen.show(picture.frame, picture.display)
        yield picture, frame


def _require_room(path: Path, pixel_bytes: int) -> None:
    if pixel_bytes > MAX_VIDEO_BYTES:
        raise InputError(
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
