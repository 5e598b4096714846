"""Steadying: warping frames onto one pose of the camera, without zooming in.

The pose is that of the most central frame. What a frame lacks of that view is filled from the
plate, a still picture of the view that is the median of the frames which do show each pixel.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size, evenly_spaced
from motiontune.perception.camera.bars import without_bars
from motiontune.perception.camera.poses import Poses, corner_paths, side
from motiontune.video.display import Pixels

STEADYING_VERSION = 1
"""Increase this when steadied pixels change, so that what was made from them is made again."""

_PLATE_FRAMES = 16
_FEATHER = 1 / 64
"""The share of the picture's side over which a frame's edge fades into the plate."""
_EXPOSURE_SAMPLES = 2000


def steady(frames: Pixels, poses: Poses) -> Pixels:
    """`frames`, `(T, H, W, 3)`, as a camera on a tripod would have filmed them."""
    steadied = frames.copy()
    picture, shift = without_bars(steadied)
    picture[:] = _on_central_pose(picture, shift @ poses @ np.linalg.inv(shift))
    return steadied


def _on_central_pose(frames: Pixels, poses: Poses) -> Pixels:
    size = frames.shape[1], frames.shape[2]
    corners = corner_paths(poses, size)
    central = int(np.abs(corners[:, None] - corners).max(axis=(1, 2)).argmin())
    views = poses @ np.linalg.inv(poses[central])
    warped = np.empty(frames.shape, np.uint8)
    for frame, view, out in zip(frames, views, warped, strict=True):
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        cv2.warpPerspective(frame, view, size[::-1], out, flags, cv2.BORDER_REPLICATE)

    chosen = sorted({central, *evenly_spaced(len(frames), min(len(frames), _PLATE_FRAMES))})
    border = _border(views, size)
    rows, columns = np.divmod(border, size[1])
    points = np.stack([columns, rows, np.ones(len(border))]).astype(np.float32)
    pixels = warped.reshape(len(frames), -1, 3)
    shown = np.stack([_depth(views[index], points, size) > 0 for index in chosen])
    plate = _median(np.stack([pixels[index, border] for index in chosen]), shown)
    for own, view in zip(pixels, views, strict=True):
        share = (_depth(view, points, size) / (_FEATHER * side(size))).clip(0, 1)
        gain, fading = _exposure(own, border, plate, share > 0), np.flatnonzero(share < 1)
        fill = gain * plate[fading]
        blend = fill + share[fading, None] * (own[border[fading]] - fill)
        own[border[fading]] = blend.round().clip(0, 255)
    return warped


def _border(views: Poses, size: Size) -> NDArray[np.intp]:
    """The numbers of the view's pixels that are near the edge of any frame, or beyond it."""
    reach = np.abs(corner_paths(views, size)).max() + _FEATHER * side(size)
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in size)
    return np.flatnonzero(np.minimum(down[:, None], across) <= reach)


def _depth(
    view: NDArray[np.float64], points: NDArray[np.float32], size: Size
) -> NDArray[np.float32]:
    """`(N,)`: how far inside a frame's edge the view's pixels `(3, N)` lie."""
    x, y, scale = view.astype(np.float32) @ points
    x, y = x / scale + 0.5, y / scale + 0.5
    return np.asarray(np.minimum(np.minimum(x, size[1] - x), np.minimum(y, size[0] - y)))


def _median(colours: Pixels, shown: NDArray[np.bool_]) -> NDArray[np.float32]:
    """`(N, 3)`: the median of `(T, N, 3)` over the frames that show each pixel."""
    ranked = np.sort(np.where(shown[..., None], colours, 255), axis=0, kind="stable")
    return np.asarray(ranked[(shown.sum(0) - 1) // 2, np.arange(shown.shape[1])], np.float32)


def _exposure(
    pixels: Pixels, border: NDArray[np.intp], plate: NDArray[np.float32], shown: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """`(3,)`: how much brighter a frame is than the plate, since a phone keeps adjusting."""
    samples = np.flatnonzero(shown)[:: 1 + len(border) // _EXPOSURE_SAMPLES]
    ratios = (pixels[border[samples]] + np.float32(1)) / (plate[samples] + 1)
    return np.asarray(np.median(ratios, axis=0) if len(samples) else np.ones(3), np.float32)
