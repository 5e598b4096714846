"""From a file to its stored frames and their times. Nothing else opens a user's video."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from motiontune.errors import InputError
from motiontune.files.storage import reading
from motiontune.video.display import Display
from motiontune.video.files import animated_webp_size, check_ordinary, frame_files

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 6 * 3600
MAX_FRAMES = 1_500_000
FOLDER_FPS = 16
"""The rate of a folder of frames, which records none."""

# Only containers that hold their own pictures. Playlists (HLS, concat, SDP) name other files and
# hosts, and are refused whatever their suffix. The file is opened by Python, so no protocol is
# needed either, and a name that looks like a URL or a pattern is still only a name.
_OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,mxf,nut,ogg,dv,ivf,gif,"
    "apng,h264,hevc,yuv4mpegpipe,png_pipe,jpeg_pipe,webp_pipe,bmp_pipe,tiff_pipe,mjpeg",
    "protocol_whitelist": "none",
}
# Old cameras' tags are not UTF-8. PyAV 18, the last for Python 3.11, must be told to accept them.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_THREADS = 4
_UNTIMED_MS = 100
"""How long a browser shows a frame of an animated WebP that states no duration."""
# FFmpeg's own VP8 and VP9 decoders ignore transparency.
_WEBM_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class DamagedVideo(InputError):
    """Decoding failed after some frames were given. Those frames are sound."""


@dataclass(frozen=True)
class Header:
    """What a file says of itself. Frames are counted, never taken from here."""

    fps: float
    frames: int
    """0 where the file does not say."""
    tick: float = 0.0
    """The seconds to which its times are rounded."""
    seconds: float = 0.0
    """0 where the file does not say."""

    @property
    def expected_frames(self) -> int:
        """The lower of its frame count and its duration in frames, or 0 if it states neither."""
        return min(filter(None, [self.frames, round(self.seconds * self.fps)]), default=0)


@dataclass(frozen=True)
class Picture:
    """A frame as it is stored, and how to show it."""

    frame: av.VideoFrame
    time: float
    """Seconds since the first frame."""
    display: Display
    header: Header


def decode(path: Path) -> Iterator[Picture]:
    """The frames that a player shows, in order: at least one, at strictly rising times."""
    if size := animated_webp_size(path):
        _check_limits(path, size[0] * size[1], 0, 0)
        return _decode_webp(path)
    return _decode_folder(path) if path.is_dir() else _decode_file(path)


def nominal_fps(times: NDArray[np.float64], header: Header) -> float:
    """The rate of the usual step between frames.

    Steps near the median are averaged, since Matroska rounds times to a millisecond and GIF to a
    hundredth. The header's rate is exact where it agrees, and meaningless where it does not.
    """
    steps = np.diff(times)
    if not steps.size:
        return header.fps
    median = np.quantile(steps, 0.5, method="lower")
    # Where a tick is a whole step, as in AVI, one tick more is a dropped frame.
    slack = np.clip(1.05 * header.tick, 0.1 * median, 0.4 * median)
    measured = float(1 / steps[np.abs(steps - median) <= slack].mean())
    return header.fps if abs(header.fps / measured - 1) < 0.005 else float(f"{measured:.4g}")


def _decode_folder(folder: Path) -> Iterator[Picture]:
    files = frame_files(folder)
    if not files:
        raise InputError(f"{folder} is a folder with no pictures in it. Name a video file.")
    header = Header(FOLDER_FPS, len(files))
    for index, file in enumerate(files):
        picture = next(_decode_file(file))
        yield Picture(picture.frame, index / FOLDER_FPS, picture.display, header)


def _decode_webp(path: Path) -> Iterator[Picture]:
    """An animated WebP, by Pillow, since FFmpeg decodes only still ones."""
    count = milliseconds = 0
    try:
        with Image.open(path, formats=["WEBP"]) as animation:
            for image in ImageSequence.Iterator(animation):
                frame = av.VideoFrame.from_ndarray(np.array(image.convert("RGBA")), "rgba")
                duration = image.info["duration"] or _UNTIMED_MS
                if not count:
                    header = Header(1000 / duration, cast(Any, animation).n_frames, tick=0.001)
                _check_limits(path, 0, milliseconds / 1000, header.frames)
                yield Picture(frame, milliseconds / 1000, Display.of(frame, Fraction(1)), header)
                count, milliseconds = count + 1, milliseconds + duration
    except OSError as error:
        raise _damage(path, count) from error


def _decode_file(path: Path) -> Iterator[Picture]:
    with _open(path) as container:
        stream = _main_stream(container, path)
        header = _header(stream)
        _check_limits(path, stream.width * stream.height, header.seconds, header.frames)
        display, time, origin = None, -1 / header.fps, None
        for count, frame in enumerate(_frames(container, stream, path), start=1):
            if display is None:
                aspect = stream.sample_aspect_ratio or Fraction(1)
                display = Display.of(frame, Fraction(aspect.numerator, aspect.denominator))
                _check_limits(path, display.size[0] * display.size[1], 0, 0)
            stamp = _stamp(frame, stream)
            if stamp is not None and origin is not None and stamp - origin > time:
                time = stamp - origin
            else:  # The first frame, a frame with no time, or a clock that was set back.
                time += 1 / header.fps
                origin = origin if stamp is None else stamp - time
            _check_limits(path, frame.width * frame.height, time, count)
            yield Picture(frame, time, display, header)


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    check_ordinary(path)
    with reading(path):
        file = path.open("rb", buffering=0)
    file.name = "video"  # With no suffix to go by, FFmpeg judges the content.
    with file:
        try:
            container = av.open(
                file,
                "r",
                container_options=_OPEN_OPTIONS,
                options={"max_pixels": str(MAX_PIXELS)},
                **_ANY_TAGS,
            )
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(
                f"{path} is unreadable: it is damaged, or is not a video or picture. "
                "Copy it again, or convert it to MP4."
            ) from error
        with container:
            yield container


def _main_stream(container: InputContainer, path: Path) -> VideoStream:
    """The first video stream that is not cover art."""
    cover = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not streams:
        raise InputError(f"{path} has no video stream. Remove it, or export it again with video.")
    # A motion photo also holds its still, as a stream of one frame.
    stream = min(streams, key=lambda stream: stream.frames == 1)
    if stream.codec_context is None:
        raise InputError(f"{path} is unreadable: its codec is unknown. Convert it to H.264.")
    return stream


def _header(stream: VideoStream) -> Header:
    tick = float(stream.time_base or 0)
    container = cast(InputContainer, stream.container)
    seconds = (stream.duration or 0) * tick or (container.duration or 0) / av.time_base
    return Header(float(stream.guessed_rate or FOLDER_FPS), stream.frames, tick, seconds)


def _frames(container: InputContainer, stream: VideoStream, path: Path) -> Iterator[av.VideoFrame]:
    """Frames up to the first damage. Bad packets before the first frame are skipped."""
    decoder = stream.codec_context
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in _WEBM_ALPHA:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(_WEBM_ALPHA[decoder.name], "r"))
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    decoder.thread_type = "AUTO"
    decoder.thread_count = _THREADS if stream.width * stream.height > 512 * 512 else 1
    count, damaged = 0, False
    try:
        for packet in container.demux(stream):
            try:
                frames = decoder.decode(packet)
            except av.InvalidDataError:
                if count:
                    raise
                continue
            for frame in frames:
                if damaged := frame.is_corrupt:
                    break
                count += 1
                yield frame
            if damaged:
                break
    except (av.FFmpegError, OSError):
        damaged = True
    if damaged or not count:
        raise _damage(path, count)


def _damage(path: Path, sound_frames: int) -> InputError:
    if not sound_frames:
        return InputError(f"{path} is unreadable: no frame of it decodes. Copy or export it again.")
    return DamagedVideo(f"{path} is damaged after frame {sound_frames}. Copy or export it again.")


def _stamp(frame: av.VideoFrame, stream: VideoStream) -> float | None:
    # AVI stores no times of presentation, and FFmpeg's guess at them stumbles over B-frames.
    ticks = frame.dts if stream.container.format.name == "avi" else frame.best_effort_timestamp
    return None if ticks is None or not stream.time_base else float(ticks * stream.time_base)


def _check_limits(path: Path, pixels: int, seconds: float, frames: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{path} is over the limit of 8192x8192 pixels. Scale it down.")
    if seconds > MAX_SECONDS or frames > MAX_FRAMES:
        raise InputError(
            f"{path} is over the limit of {MAX_SECONDS // 3600} hours or {MAX_FRAMES:,} frames. "
            "Split it."
        )
