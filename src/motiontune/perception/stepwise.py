"""The trackers that need no weights. Both step from each frame to the next, and back."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.perception.tracks import Points, Tracks, inside, rescale
from motiontune.video.display import Pixels

Image: TypeAlias = NDArray[np.uint8]
Match: TypeAlias = tuple[Points, NDArray[np.bool_]]
Step: TypeAlias = Callable[[Image, Image, Points], Match]
"""Where points of one RGB image lie in another, and whether each was found."""

LEAST_SIDE = 192
"""Smaller frames are enlarged, so that a tracker's window fits inside a small object."""

TOLERANCE = 1.0
"""In pixels of the tracked image. It grows in proportion once the shorter side passes 480."""


def klt(frames: Pixels, points: Points) -> Tracks:
    """Pyramidal Lucas–Kanade, in colour: in grey, an object as bright as its ground is lost."""
    return _follow(frames, points, _lucas_kanade)


def dis(frames: Pixels, points: Points) -> Tracks:
    """Dense inverse search: optical flow, read at each point."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    # The preset works at half size. From 720p on, each doubling is halved once more.
    search.setFinestScale(max(1, (min(frames.shape[1:3]) // 360).bit_length()))

    def step(source: Image, target: Image, starts: Points) -> Match:
        greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target)]
        flow = search.calc(*greys, None)  # type: ignore[call-overload]
        return starts + _bilinear(flow, starts), np.ones(len(starts), bool)

    return _follow(frames, points, step)


def _follow(frames: Pixels, points: Points, step: Step) -> Tracks:
    count, height, width = frames.shape[:3]
    zoom = -(-LEAST_SIDE // min(height, width))
    tolerance = TOLERANCE * max(1.0, min(height, width) / 480) / zoom
    positions = np.tile(points.astype(np.float32), (count, 1, 1))
    error = np.full((count - 1, len(points)), np.inf, np.float32)

    live = np.flatnonzero(inside(points, (height, width)))
    steps = pairwise(_enlarge(frame, zoom) for frame in frames)
    for t in range(count - 1):
        if not len(live):
            break
        earlier, later = next(steps)
        start = rescale(positions[t, live], zoom)
        there, found = step(earlier, later, start)
        back, found_back = step(later, earlier, there)
        miss = np.linalg.norm(back - start, axis=-1) / zoom
        positions[t + 1, live] = rescale(there, 1 / zoom)
        error[t, live] = np.where(found & found_back, miss, np.inf)
        live = live[(error[t, live] < tolerance) & inside(positions[t + 1, live], (height, width))]
    return Tracks(positions, error, (height, width), tolerance)


def _enlarge(frame: Image, zoom: int) -> Image:
    if zoom == 1:
        return frame
    return np.asarray(cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))


def _lucas_kanade(source: Image, target: Image, starts: Points) -> Match:
    side = min(source.shape[:2])
    window = 15 if side < 360 else 21
    levels = 3 if side < 720 else 4
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        source, target, starts, None, winSize=(window, window), maxLevel=levels
    )
    return np.asarray(ends, np.float32).reshape(-1, 2), found.ravel() == 1


def _bilinear(field: NDArray[np.float32], points: Points) -> Points:
    """`field`, `(H, W, 2)`, at `points`. OpenCV's `remap` would round them to 1/32 pixel."""
    last = np.array(field.shape[1::-1]) - 1
    points = points.clip(0, last)
    corner = np.minimum(points.astype(int), last - 1)
    (x, y), (u, v) = corner.T, (points - corner).T[..., None]
    top = (1 - u) * field[y, x] + u * field[y, x + 1]
    bottom = (1 - u) * field[y + 1, x] + u * field[y + 1, x + 1]
    return ((1 - v) * top + v * bottom).astype(np.float32)
