"""The trackers that need no weights. Both step from each frame to the next, and back."""

from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.perception.tracks import Points, Tracks, inside, rescale
from motiontune.video.display import Pixels

Image: TypeAlias = NDArray[np.uint8]
Match: TypeAlias = tuple[Points, NDArray[np.bool_]]
Step: TypeAlias = Callable[[Image, Image, Points], Match]
"""Where points of one RGB image lie in another, and whether each was found."""

LEAST_SIDE = 192
"""Smaller frames are enlarged, so that a tracker's window fits inside a small object."""

TOLERANCE = 1.0
"""The cycle error at which a point is lost, in pixels. It scales up past a shorter side of 480."""


class Follower:
    """Follows `points`, `(N, 2)` on the frame `first`, through frames that arrive one at a time.

    `method` is "klt" or "dis". It keeps one frame, and 12 bytes for each point in each frame.
    """

    def __init__(self, method: str, first: Image, points: Points) -> None:
        self._size = first.shape[0], first.shape[1]
        self._zoom = -(-LEAST_SIDE // min(self._size))
        self._tolerance = TOLERANCE * max(1.0, min(self._size) / 480) / self._zoom
        self._previous = _enlarge(first, self._zoom)
        self._step = METHODS[method]((self._previous.shape[0], self._previous.shape[1]))
        self._live = np.flatnonzero(inside(points, self._size))
        self._positions = [points.astype(np.float32)]
        self._errors: list[NDArray[np.float32]] = []

    def add(self, frame: Image) -> None:
        """Step the points that are not yet lost to `frame`, and check them by stepping back."""
        live, zoom = self._live, self._zoom
        positions = self._positions[0].copy()
        error = np.full(len(positions), np.inf, np.float32)
        if len(live):
            earlier, later = self._previous, _enlarge(frame, zoom)
            start = rescale(self._positions[-1][live], zoom)
            there, found = self._step(earlier, later, start)
            back, found_back = self._step(later, earlier, there)
            miss = np.linalg.norm(back - start, axis=-1) / zoom
            positions[live] = rescale(there, 1 / zoom)
            error[live] = np.where(found & found_back, miss, np.inf)
            self._live = live[(error[live] < self._tolerance) & inside(positions[live], self._size)]
            self._previous = later
        self._positions.append(positions)
        self._errors.append(error)

    def tracks(self) -> Tracks:
        """The tracks through all the frames so far."""
        positions = np.stack(self._positions)
        errors = np.array(self._errors, np.float32).reshape(len(self._errors), positions.shape[1])
        return Tracks(positions, errors, self._size, self._tolerance)


def follow(method: str, frames: Pixels, points: Points) -> Tracks:
    """Follow `points` on the first of `frames` to the last."""
    follower = Follower(method, frames[0], points)
    for frame in frames[1:]:
        follower.add(frame)
    return follower.tracks()


def _lucas_kanade(size: Size) -> Step:
    """Pyramidal Lucas–Kanade, in colour: in grey, an object as bright as its ground is lost."""
    window = 15 if min(size) < 360 else 21
    levels = 3 if min(size) < 720 else 4

    def step(source: Image, target: Image, starts: Points) -> Match:
        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            source, target, starts, None, winSize=(window, window), maxLevel=levels
        )
        return np.asarray(ends, np.float32).reshape(-1, 2), found.ravel() == 1

    return step


def _dense_inverse_search(size: Size) -> Step:
    """Optical flow, read at each point."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    # The preset works at half size. From 720p on, each doubling is halved once more.
    search.setFinestScale(max(1, (min(size) // 360).bit_length()))

    def step(source: Image, target: Image, starts: Points) -> Match:
        greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target)]
        flow = search.calc(*greys, None)  # type: ignore[call-overload]
        return starts + _bilinear(flow, starts), np.ones(len(starts), bool)

    return step


METHODS = {"klt": _lucas_kanade, "dis": _dense_inverse_search}
"""For each tracker, the function that builds its `Step` for frames of a given size."""


def _enlarge(frame: Image, zoom: int) -> Image:
    if zoom == 1:
        return frame
    return np.asarray(cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))


def _bilinear(field: NDArray[np.float32], points: Points) -> Points:
    """`field`, `(H, W, 2)`, at `points`. OpenCV's `remap` would round them to 1/32 pixel."""
    last = np.array(field.shape[1::-1]) - 1
    points = points.clip(0, last)
    corner = np.minimum(points.astype(int), last - 1)
    (x, y), (u, v) = corner.T, (points - corner).T[..., None]
    top = (1 - u) * field[y, x] + u * field[y, x + 1]
    bottom = (1 - u) * field[y + 1, x] + u * field[y + 1, x + 1]
    return ((1 - v) * top + v * bottom).astype(np.float32)
