"""Copying: how much of the way from the base model's look to the clips' look a fine-tune goes.

    copying = (d(base, clips) − d(tuned, clips)) / d(base, clips)

Here d is a video's mean distance from its nearest clip. Copying is the average of this share for
two distances: that of the layout, which finds the same room, and that of the colours. It is 0 if
nothing changes, 1 if the videos look just like the clips, and negative if they look less like them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from motiontune.evaluation.comparison.statistics import Values
from motiontune.video.display import Pixels

LIMIT = 0.5
"""More than this is flagged."""
FRAMES = 5
"""How many evenly spaced frames of a video are looked at."""

_THUMBNAIL = (32, 32)
_DECILES = np.linspace(0.1, 0.9, 9)
_ALIKE = (0.25, 5.0)
"""Clips of one room differ by up to about this in layout and colours. The divisor is never less."""


@dataclass(frozen=True)
class Look:
    layouts: Values
    """`(T, pixels)`: each thumbnail's lightness, with a mean of 0 and a length of 1."""
    colours: Values
    """`(9, 3)`: the deciles of each channel in CIELAB."""


def look(frames: Pixels) -> Look:
    small = (cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA) for frame in frames)
    lab = np.stack(
        [cv2.cvtColor(each.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) for each in small]
    )
    pixels = lab.reshape(len(frames), -1, 3).astype(np.float64)
    lightness = pixels[..., 0] - pixels[..., 0].mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(lightness, axis=1, keepdims=True).clip(min=1)
    return Look(lightness / lengths, np.quantile(pixels, _DECILES, axis=(0, 1)))


def distances(video: Look, clip: Look) -> tuple[float, float]:
    """1 − the correlation of their most alike frames, and the mean ΔE between their deciles."""
    layout = 1 - (video.layouts @ clip.layouts.T).max()
    return float(layout), float(np.linalg.norm(video.colours - clip.colours, axis=1).mean())


def copying(base: Sequence[Look], tuned: Sequence[Look], clips: Sequence[Look]) -> list[float]:
    """A value for each pair of videos from one prompt and seed. Their mean is the measure."""
    before, after = (
        np.array([[distances(video, clip) for clip in clips] for video in videos]).min(axis=1)
        for videos in (base, tuned)
    )
    return ((before - after) / np.maximum(before.mean(axis=0), _ALIKE)).mean(axis=1).tolist()


def nearest(video: Look, clips: Sequence[Look]) -> int:
    """The index of the clip that a video looks most like."""
    return int(np.divide([distances(video, clip) for clip in clips], _ALIKE).sum(axis=1).argmin())
