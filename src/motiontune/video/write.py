"""Writing H.264 that plays in a browser, with its colours stated."""

import tempfile
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from av.video.stream import VideoStream

from motiontune.errors import InputError
from motiontune.files.marks import BLANK_MARK, fill_mark
from motiontune.files.storage import atomic, write_bytes, writing
from motiontune.video.display import Pixels
from motiontune.video.read import Video

# Written videos are tracked and scored, so they are close to lossless. Lossless itself (0) needs a
# profile that Safari and most hardware cannot play.
_FILE_CRF = 4
_PAGE_CRF = 18
# Otherwise x264 can encode the same small frames in several ways, from one call to the next.
_REPEATABLE = {"threads": "1", "x264-params": "cpu-independent=1"}
_BT709, _SRGB = 1, 13  # As ITU-T H.273 numbers them.
_EXACT = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INP
    | Interpolation.BITEXACT
)


def write_video(video: Video, path: str | Path) -> None:
    """Write an MP4 file, whole or not at all. The same video always gives the same bytes.

    Colour is subsampled 4:2:0, which every browser plays. That cannot hold an odd height or width,
    so such a video is written 4:4:4 and keeps its size.
    """
    path = Path(path)
    if path.suffix.lower() not in (".mp4", ".m4v", ".mov"):
        raise InputError(f"Videos are written as MP4. Name the file {path.stem}.mp4.")
    write_bytes(path, _encode(video.frames, video.fps, _FILE_CRF))


def marked_mp4(video: Video) -> bytes:
    """What `write_video` writes, with the mark by which a command knows its own output."""
    return fill_mark(_encode(video.frames, video.fps, _FILE_CRF, comment=BLANK_MARK))


def write_frames(frames: Iterable[Pixels], fps: float, path: Path) -> None:
    """As `write_video`, for frames that arrive one at a time."""
    with atomic(path) as partial:
        _write(partial, frames, fps, _FILE_CRF)


def write_exact_frames(frames: Iterable[Pixels], fps: float, path: Path) -> None:
    """Write an MP4 file that reads back as the very same pixels. Browsers cannot play it."""
    with atomic(path) as partial, _mp4(partial) as file:
        options = {"qp": "0", "preset": "veryfast", **_REPEATABLE}
        stream = file.add_stream("libx264rgb", _rate(fps), options)
        _mux(file, stream, map(_rgb, frames))


def encode_frames(frames: Iterable[Pixels], fps: float) -> bytes:
    """A lighter MP4 to embed in a page. An odd side gains a copy of its last row or column."""

    def evened(frame: Pixels) -> Pixels:
        return np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")

    return _encode(map(evened, frames), fps, _PAGE_CRF)


def _encode(frames: Iterable[Pixels], fps: float, crf: int, **metadata: str) -> bytes:
    # Moving the index to the front, so that playing starts at once, needs a file to read back.
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        _write(path, frames, fps, crf, **metadata)
        return path.read_bytes()


def _write(path: Path, frames: Iterable[Pixels], fps: float, crf: int, **metadata: str) -> None:
    converter = VideoReformatter()

    def converted(frame: av.VideoFrame) -> av.VideoFrame:
        return converter.reformat(
            frame,
            format="yuv444p" if frame.height % 2 or frame.width % 2 else "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
            threads=1,
        )

    with _mp4(path) as file:
        file.metadata.update(metadata)
        options = {"crf": str(crf), "preset": "fast", "tune": "psnr", **_REPEATABLE}
        stream = file.add_stream("libx264", _rate(fps), options)
        encoder = stream.codec_context
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = _BT709, _BT709, _SRGB
        encoder.color_range = ColorRange.MPEG
        _mux(file, stream, (converted(_rgb(pixels)) for pixels in frames))


def _mp4(path: Path) -> OutputContainer:
    # The path is absolute, so that FFmpeg never takes the start of a name for a protocol.
    options = {"movflags": "faststart", "fflags": "bitexact"}
    return av.open(path.absolute(), "w", format="mp4", options=options)


def _mux(file: OutputContainer, stream: VideoStream, frames: Iterable[av.VideoFrame]) -> None:
    for index, frame in enumerate(frames):
        if index == 0:
            stream.height, stream.width = frame.height, frame.width
            stream.pix_fmt = frame.format.name
        frame.pts = index
        file.mux(stream.encode(frame))
    file.mux(stream.encode())


def _rgb(pixels: Pixels) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")


def _rate(fps: float) -> Fraction:
    return Fraction(float(fps)).limit_denominator(1001)
