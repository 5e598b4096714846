"""Tracks, drawn on their video for people to look at."""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker
from motiontune.perception.tracks import Points, rescale
from motiontune.video import Video

LEAST_SIDE = 256
RENEWAL = 4
"""Frames between fresh sets of corners, so that things that enter get trails too."""
LIFETIME = 8
"""Frames for which a point is followed."""
_FRACTION_BITS = 4


def draw_tracks(video: Video, tracker: str = "klt") -> Video:
    """The video with a trail behind each moving corner, its hue showing the direction.

    Still corners are small white dots. A tiny video is enlarged by a whole factor.
    """
    follow = load_tracker(tracker)
    side = min(video.frames.shape[1:3])
    zoom = -(-LEAST_SIDE // side)
    canvas = video.frames.repeat(zoom, axis=1).repeat(zoom, axis=2)
    for start in range(0, max(len(canvas) - 1, 1), RENEWAL):
        frames = video.frames[start : start + LIFETIME + 1]
        tracks = follow(frames, find_corners(frames[0], most=200, spacing=max(4, side / 30)))
        positions = rescale(tracks.positions, zoom)
        for age, point in zip(*np.nonzero(tracks.valid), strict=True):
            newest = age < RENEWAL or start + RENEWAL >= len(canvas) - 1
            _draw_trail(canvas[start + age], positions[: age + 1, point], show_still=newest)
    return Video(canvas, video.fps)


def _draw_trail(image: NDArray[np.uint8], path: Points, show_still: bool) -> None:
    stroke = max(1, round(min(image.shape[:2]) / 320))
    fixed = np.round(path * 2**_FRACTION_BITS).astype(np.int32)
    dx, dy = path[-1] - path[0]

    def dot(radius: float, colour: list[int]) -> None:
        scaled = round(radius * stroke * 2**_FRACTION_BITS)
        cv2.circle(image, fixed[-1].tolist(), scaled, colour, -1, cv2.LINE_AA, _FRACTION_BITS)

    if np.hypot(dx, dy) < 2 * stroke:
        if show_still:
            dot(0.6, [255, 255, 255])
        return
    hue = np.array([[[np.arctan2(dy, dx) % (2 * np.pi) * 90 / np.pi, 200, 255]]], np.uint8)
    colour = cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0].tolist()
    # A dark edge keeps a trail readable on an object of its own colour.
    cv2.polylines(image, [fixed], False, (20, 20, 20), stroke + 1, cv2.LINE_AA, _FRACTION_BITS)
    cv2.polylines(image, [fixed], False, colour, stroke, cv2.LINE_AA, _FRACTION_BITS)
    dot(1.5, colour)
