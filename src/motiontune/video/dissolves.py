"""Where one shot gives way to the next gradually: by a dissolve, or through a blank picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.video.fingerprint import Sketches

_REACHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
"""Frames from the middle of a dissolve to each of its ends."""
_UNLIKE = 0.5
"""The greatest correlation between the edges of two scenes."""
_STRAY = 0.35
"""How far the middle frame may be from a blend of the two ends, as a share of their distance."""
_DIP = 1.1
"""How much stronger the middle's edges may be than those of a mix. A pan keeps them strong."""
_NOISE = 1.0
"""The mean square of the edges that a blank picture may have."""
_SCENE = 10.0
"""The mean square of the edges that a scene has at least."""
_VISIBLE = 8
"""Levels out of 255 by which a cell must change to count."""
_WIDESPREAD = 0.4
"""The share of cells that must change. An object that leaves a plain background changes fewer."""
_TRACE = 0.05
"""A frame belongs to a dissolve if at least this share of it is from the other scene."""


def dissolve_cuts(sketches: Sketches) -> NDArray[np.int64]:
    """Each frame that mixes two shots, and the frame after it, so that no window holds a mix.

    Halfway through, a frame's edges are (1 - α) · before + α · after, where the two are unlike.
    Motion shifts edges instead of mixing them, and a change of light leaves the two alike. A fade
    that opens or closes the video joins no two shots.
    """
    edges = _edges(sketches)
    strength = _product(edges, edges)
    mixed = np.zeros(len(edges), bool)
    for reach in (reach for reach in _REACHES if 2 * reach < len(edges)):
        for middle in _middles(edges, strength, reach):
            frames = slice(middle - reach, middle + reach + 1)
            if np.mean(cv2.absdiff(*sketches[frames][[0, -1]]) > _VISIBLE) > _WIDESPREAD:
                mixed[frames] |= _between(edges[frames])
    shots_so_far = np.cumsum(~mixed & (strength > _SCENE))
    mixed &= (shots_so_far > 0) & (shots_so_far < shots_so_far[-1])
    return np.flatnonzero(mixed | np.roll(mixed, 1))


def _middles(
    edges: NDArray[np.int16], strength: NDArray[np.float64], reach: int
) -> NDArray[np.int64]:
    """The frames that are an even mix of those `reach` before and after them."""
    before, middle, after = strength[: -2 * reach], strength[reach:-reach], strength[2 * reach :]
    near = _product(edges[:-reach], edges[reach:])
    across = _product(edges[: -2 * reach], edges[2 * reach :])
    # Squared distances between the three frames give the mix, without an array for each pixel.
    apart = before + after - 2 * across + _NOISE
    share = (near[reach:] - near[:-reach] - across + before) / apart
    stray = before + middle - 2 * near[:-reach] - share**2 * apart
    expected = before + 2 * share * (across - before) + share**2 * apart
    return reach + np.flatnonzero(
        (across < _UNLIKE * np.sqrt((before + _NOISE) * (after + _NOISE)))
        & (apart > _SCENE)
        & (np.abs(share - 0.5) < 0.2)
        & (stray < _STRAY**2 * apart)
        & (middle < _DIP * expected)
    )


def _between(edges: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Which frames are a blend of the first and the last. The middle frame is known to be one."""
    steps = edges - edges[0].astype(np.float32)
    share = steps @ steps[-1] / (steps[-1] @ steps[-1])
    # Motion can look like a faint blend, so only frames near the steepest change are counted.
    steep = np.flatnonzero(np.abs(share - 0.5) < 0.25)
    is_near = np.abs(np.arange(len(share)) - np.median(steep)) <= len(steep)
    return is_near & (np.abs(share - 0.5) < 0.5 - _TRACE)


def _edges(sketches: Sketches) -> NDArray[np.int16]:
    """Each cell minus its diagonal neighbour, which shows both vertical and horizontal edges."""
    edges = np.subtract(sketches[:, 1:, 1:], sketches[:, :-1, :-1], dtype=np.int16)
    return edges.reshape(len(edges), -1)


def _product(one: NDArray[np.int16], other: NDArray[np.int16]) -> NDArray[np.float64]:
    """The mean product of each pair of rows."""
    return np.einsum("ij,ij->i", one, other, dtype=np.int32) / one.shape[1]
