"""The camera's path through a video of any size, and whether a subject acts in front of it."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from motiontune.geometry import evenly_spaced
from motiontune.perception.camera.bars import without_bars
from motiontune.perception.camera.keyframes import follow_camera
from motiontune.perception.camera.poses import Poses, as_places, side, transform
from motiontune.perception.corners import find_corners
from motiontune.perception.stepwise import follow
from motiontune.video.display import Pixels

CAMERA_VERSION = 3
"""Increase this when readings change, so that cached ones are made again."""

_SIDES = (128, 256)
"""Frames are tracked at a size whose side lies in this range."""
_PARTS = 3
"""A subject is sought in this many parts of the video, each with its own corners."""
_CORNERS = 80
_MOST_PARALLAX = 1.5
_LEAST_ACTION = 0.02
"""How far an acting point moves by itself, as a share of the picture's side."""
_LEAST_ACTING_POINTS = 3


@dataclass(frozen=True)
class CameraReading:
    poses: Poses
    subject_acts: bool
    """Whether anything moves in a way that neither the camera nor parallax explains."""


def read_camera(frames: Pixels) -> CameraReading | None:
    """The reading of two frames or more, or None if the camera cannot be followed with trust."""
    frames, shift = without_bars(frames)
    size = frames.shape[1], frames.shape[2]
    zoom = np.clip(side(size), *_SIDES) / side(size)
    height, width = (int(np.ceil(length * zoom)) for length in size)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    small = np.stack([cv2.resize(frame, (width, height), interpolation=method) for frame in frames])
    poses = follow_camera(small)
    if poses is None:
        return None
    parts = pairwise(evenly_spaced(len(frames), min(len(frames), _PARTS + 1)))
    acts = any(_subject_acts(small[a : b + 1], poses[a : b + 1]) for a, b in parts)
    x, y = width / size[1], height / size[0]
    scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ shift
    poses = np.linalg.inv(scaling) @ poses @ scaling
    return CameraReading(poses / poses[:, 2:, 2:], acts)


def _subject_acts(frames: Pixels, poses: Poses) -> bool:
    """By parallax, a still point leaves the background by a constant multiple of its travel."""
    unit = side((frames.shape[1], frames.shape[2]))
    tracks = follow("klt", frames, find_corners(frames[0], _CORNERS, unit / 24))
    places = as_places(tracks.positions)
    expected = transform(poses @ np.linalg.inv(poses[0]), places[0])
    misses, travel = np.where(tracks.valid, [places - expected, expected - places[0]], 0) / unit
    multiple = (misses * travel.conj()).real.sum(0) / ((np.abs(travel) ** 2).sum(0) + 1e-12)
    parallax = multiple.clip(-_MOST_PARALLAX, _MOST_PARALLAX) * travel
    own = np.abs(misses - parallax).max(0)
    acting = own > np.maximum(_LEAST_ACTION, np.abs(parallax).max(0) / 2)
    return bool(acting.sum() >= _LEAST_ACTING_POINTS)
