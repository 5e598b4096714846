"""From a stored frame to upright, square-pixel, 8-bit RGB, by FFmpeg's filters."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self, TypeAlias

import av
import av.filter
import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.video.hdr import is_hdr, to_sdr

Pixels: TypeAlias = NDArray[np.uint8]
"""RGB: `(T, H, W, 3)` for a video, and `(H, W, 3)` for a picture."""

Filter: TypeAlias = tuple[str, str]

PIXELS_VERSION = 2
"""Increase this whenever a file would give other pixels, so that cached results are made again."""

# Without these flags FFmpeg takes a quicker path that is biased by a level or two.
EXACT_SCALING = "bicubic+accurate_rnd+full_chroma_int+full_chroma_inp+bitexact"
# FFmpeg 9 would take H.264's colour samples to lie half a pixel to the left, and FFmpeg 8 does not.
# A file must give the same pixels under both, and those that we write have them in the centre.
CHROMA_SITING = "in_chroma_loc=center"
_UNTAGGED = 2  # As ITU-T H.273 numbers it.


@dataclass(frozen=True)
class Display:
    """How a player places a stored frame: transposed first, then flipped."""

    size: Size
    transposed: bool
    flip_x: bool
    flip_y: bool

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction) -> Self:
        """Read the display matrix, which sends (x, y) to (ax + cy, bx + dy).

        The angle of rotation is not enough, because a mirror image reports 180° too.
        """
        a, b, c, d = 1, 0, 0, 1
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        height, width = frame.height, max(1, round(frame.width * pixel_aspect))
        if abs(b) > abs(a):
            return cls((width, height), True, c < 0, b < 0)
        return cls((height, width), False, a < 0, d < 0)


class FrameConverter:
    """Converts frames to RGB of one size: scaled to cover it, and cropped at the centre.

    Args:
        size: Height and width.
        rough: Trade exact colour for speed, where frames are only compared with each other.
    """

    def __init__(self, size: Size, rough: bool = False) -> None:
        self._size = size
        self._rough = rough
        self._source: tuple[str, Display] | None = None
        self._graph = av.filter.Graph()

    def show(self, frame: av.VideoFrame, display: Display) -> Pixels:
        """The frame as RGB, (H, W, 3)."""
        source = source_of(frame)
        if (source, display) != self._source:  # A stream may change its format midway.
            self._graph = filter_chain([("buffer", source), *self._filters(frame, display)])
            self._source = source, display
        self._graph.vpush(frame)
        pixels: NDArray[Any] = self._graph.vpull().to_ndarray()
        if pixels.shape[2] == 4:  # Over black. FFmpeg's `premultiply` would turn white into 254.
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA)
        return np.array(pixels[..., :3], np.uint8, order="C")

    def _filters(self, frame: av.VideoFrame, display: Display) -> list[Filter]:
        height, width = covering(display.size, self._size)
        if display.transposed:
            height, width = width, height
        scale = f"{width}:{height}:flags={'area' if self._rough else EXACT_SCALING}"
        filters = [("scale", f"{scale}:{CHROMA_SITING}:in_color_matrix={_matrix(frame)}")]
        if is_hdr(frame):
            filters += [*to_sdr(frame), ("scale", f"flags={EXACT_SCALING}:sws_dither=none")]
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        filters += [("format", "rgba" if has_alpha else "rgb24")]
        if display.transposed:
            filters.append(("transpose", "cclock_flip"))
        if display.flip_x:
            filters.append(("hflip", ""))
        if display.flip_y:
            filters.append(("vflip", ""))
        return [*filters, ("crop", f"{self._size[1]}:{self._size[0]}")]


def _matrix(frame: av.VideoFrame) -> str:
    """FFmpeg takes untagged video as BT.601, but players take HD as BT.709. This is mpv's rule."""
    is_hd = frame.width >= 1280 or frame.height > 576
    return "bt709" if frame.colorspace == _UNTAGGED and is_hd else "auto"


def covering(source: Size, target: Size) -> Size:
    """The smallest size with the shape of `source`, to the nearest pixel, that covers `target`."""
    scale = max(target[0] / source[0], target[1] / source[1])
    return math.floor(source[0] * scale + 0.5), math.floor(source[1] * scale + 0.5)


def source_of(frame: av.VideoFrame) -> str:
    """The arguments of a `buffer` filter that takes frames like this one."""
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1:"
        f"colorspace={frame.colorspace}:range={frame.color_range}"
    )


def filter_chain(filters: list[Filter]) -> av.filter.Graph:
    """A graph that runs `filters` in turn. The first must be a `buffer`."""
    graph = av.filter.Graph()
    graph.threads = 1
    nodes = [graph.add(name, arguments) for name, arguments in [*filters, ("buffersink", "")]]
    graph.link_nodes(*nodes).configure()
    return graph
