"""Videos stretched to another length and size, and laid side by side."""

from collections.abc import Sequence

import cv2
import numpy as np

from motiontune.geometry import Size, evenly_spaced
from motiontune.video.display import Pixels
from motiontune.video.read import Video

_HEIGHTS = (256, 720)
"""The least and the greatest height of videos side by side."""
_WIDEST = 4096
"""The greatest width of each video. Four of them side by side reach the limit of H.264."""


def stretch(frames: Pixels, count: int, size: Size) -> Pixels:
    """The whole of `frames` as `count` frames of `size`: nothing is cut off or cropped."""
    shrinking = size[0] * size[1] < frames.shape[1] * frames.shape[2]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    stretched = np.empty((count, *size, 3), np.uint8)  # Stacking a list would hold it twice.
    for place, pick in enumerate(evenly_spaced(len(frames), count)):
        stretched[place] = cv2.resize(frames[pick], size[::-1], interpolation=method)
    return stretched


def side_by_side(videos: Sequence[Video]) -> Video:
    """From left to right, at one height and over the first one's duration."""
    first = videos[0]
    height = int(np.clip(first.frames.shape[1], *_HEIGHTS)) // 2 * 2

    def fitted(frames: Pixels) -> Pixels:
        width = round(height * frames.shape[2] / frames.shape[1] / 2) * 2
        return stretch(frames, len(first.frames), (height, min(max(width, 2), _WIDEST)))

    return Video(np.concatenate([fitted(video.frames) for video in videos], axis=2), first.fps)
