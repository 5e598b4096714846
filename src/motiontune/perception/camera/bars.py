"""Letterbox bars stay where they are when the camera moves, so they are left out of its picture."""

import cv2
import numpy as np

from motiontune.geometry import evenly_spaced
from motiontune.perception.camera.poses import Pose
from motiontune.video.display import Pixels
from motiontune.video.fingerprint import between_bars

_SAMPLES = 8


def without_bars(frames: Pixels) -> tuple[Pixels, Pose]:
    """A view of the picture between any bars, and the shift from the frames' pixels to its own."""
    sampled = frames[evenly_spaced(len(frames), _SAMPLES)]
    greys = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in sampled])
    extremes = np.array([greys.min(axis=0), greys.max(axis=0)], np.float32)
    # `between_bars` drops the picture's outermost line, which must be steadied with the rest.
    top, left = ((between_bars(each).start or 1) - 1 for each in (extremes, extremes.mT))
    shift = np.array([[1.0, 0, -left], [0, 1, -top], [0, 0, 1]])
    return frames[:, top : frames.shape[1] - top, left : frames.shape[2] - left], shift
