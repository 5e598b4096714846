"""Writing H.264 that plays in a browser, with its colours stated."""

import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from motiontune.errors import InputError
from motiontune.marks import BLANK_MARK, fill_mark
from motiontune.storage import write_bytes, writing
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


def encode_mp4(video: Video) -> bytes:
    """A lighter MP4 to embed in a page. An odd side gains a copy of its last row or column."""
    _, height, width, _ = video.frames.shape
    padding = (0, 0), (0, height % 2), (0, width % 2), (0, 0)
    return _encode(np.pad(video.frames, padding, mode="edge"), video.fps, _PAGE_CRF)


def _encode(frames: Pixels, fps: float, crf: int, **metadata: str) -> bytes:
    _, height, width, _ = frames.shape
    layout = "yuv444p" if height % 2 or width % 2 else "yuv420p"
    # Moving the index to the front, so that playing starts at once, needs a file to read back.
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        with av.open(path, "w", options={"movflags": "faststart", "fflags": "bitexact"}) as file:
            file.metadata.update(metadata)
            stream = file.add_stream(
                "libx264",
                rate=Fraction(float(fps)).limit_denominator(1001),
                options={"crf": str(crf), "preset": "fast", "tune": "psnr", **_REPEATABLE},
            )
            stream.height, stream.width, stream.pix_fmt = height, width, layout
            encoder = stream.codec_context
            encoder.colorspace, encoder.color_primaries, encoder.color_trc = _BT709, _BT709, _SRGB
            encoder.color_range = ColorRange.MPEG
            converter = VideoReformatter()
            for index, pixels in enumerate(frames):
                frame = converter.reformat(
                    av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24"),
                    format=layout,
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                    interpolation=_EXACT,
                    threads=1,
                )
                frame.pts = index
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path.read_bytes()
