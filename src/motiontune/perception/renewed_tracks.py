"""Point tracks that cover the picture in every frame, however the camera moves."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.perception.corners import find_corners
from motiontune.perception.stepwise import Image, follow
from motiontune.perception.tracks import Points
from motiontune.video.display import Pixels

Positions: TypeAlias = NDArray[np.complex128]
"""`(T, N)`: x + iy in pixels. A track is NaN before its point is found and after it is lost."""

_HOP = 4
"""New points are sought once in this many frames."""
_POINTS_ACROSS = 14
_MOST_POINTS = 160
_CONTRAST_FLOOR = 6.0
"""In grey levels. Fainter patterns may be noise, and are not raised to full contrast."""


def renewed_tracks(frames: Pixels) -> Positions:
    """Evenly spread points, with new ones wherever points are lost or new ground comes in."""
    hops, count = [], 0
    live, points = np.empty(0, int), np.empty((0, 2), np.float32)
    for start in range(0, len(frames) - 1, _HOP):
        new = _new_points(frames[start], points)
        live, count = np.append(live, count + np.arange(len(new))), count + len(new)
        tracks = follow("klt", frames[start : start + _HOP + 1], np.concatenate([points, new]))
        hops.append((start, live, np.where(tracks.valid, tracks.positions @ [1, 1j], np.nan)))
        live, points = live[tracks.valid[-1]], tracks.positions[-1, tracks.valid[-1]]
    positions = np.full((len(frames), count), np.nan, complex)
    for start, numbers, hop in hops:
        positions[start : start + len(hop), numbers] = hop
    return positions[:, np.isfinite(positions).sum(0) > 1]


def _new_points(frame: Image, known: Points) -> Points:
    """Corners that are not near any of the `known` points."""
    spacing = np.sqrt(frame.shape[0] * frame.shape[1]) / _POINTS_ACROSS
    corners = find_corners(_even_contrast(frame, spacing), _MOST_POINTS, spacing)
    gaps = np.linalg.norm(corners[:, None] - known, axis=-1).min(1, initial=np.inf)
    return np.asarray(corners[gaps > spacing * 0.7][: _MOST_POINTS - len(known)])


def _even_contrast(frame: Image, reach: float) -> Image:
    """The frame with a like contrast everywhere, so that a dull wall gets its share of points."""
    box = (round(reach) | 1,) * 2
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.blur(grey, box)
    even = detail / np.sqrt(cv2.blur(detail**2, box) + _CONTRAST_FLOOR**2)
    return np.asarray(cv2.cvtColor(cv2.convertScaleAbs(even, None, 32, 128), cv2.COLOR_GRAY2RGB))
