"""Which cells of each latent frame show something that moves.

A pixel moves where it differs from the plate, the window's median picture. This reads the pixels
rather than the latents, since a VAE encodes even a still scene otherwise in its first frame.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.data.labellers import Labeller
from motiontune.geometry import Geometry, evenly_spaced
from motiontune.video.display import Pixels

MOVING_VERSION = 1
"""Increase this when the labels change, so that cached ones are made again."""

_CELL = 8
"""Each latent cell is shrunk to this many pixels across, which also averages grain away."""
_PLATE_FRAMES = 17
_THRESHOLDS = (8, 30)
"""The least and the greatest distance from the plate, in 8-bit levels, that counts as moving.

Between them it is a quarter of the window's boldest change, so that faint smoke counts too.
"""
_BOLDEST = 0.999
_ENOUGH = 1 / 8
"""A cell counts in full once this share of its pixels has moved."""


def moving_labeller(geometry: Geometry) -> Labeller:
    key = {"moving": MOVING_VERSION, "strides": [geometry.time_stride, geometry.space_stride]}
    return Labeller("moving", key, lambda frames: {"moving": moving_cells(frames, geometry)})


def moving_cells(frames: Pixels, geometry: Geometry) -> NDArray[np.float32]:
    """`(F, h, w)`: from 0 in a still cell to 1. A picture is 0 throughout."""
    _, height, width = geometry.latent_shape(len(frames), (frames.shape[1], frames.shape[2]))
    size = width * _CELL, height * _CELL
    small = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames]
    chosen = [small[index] for index in evenly_spaced(len(small), min(len(small), _PLATE_FRAMES))]
    rough = np.median(chosen, axis=0)
    plate = np.median([_exposed_like(frame, rough) for frame in chosen], axis=0)
    each = [np.abs(_exposed_like(frame, plate) - plate).max(axis=-1) for frame in small]
    starts = [0, *range(1, len(frames), geometry.time_stride)]
    distances = np.maximum.reduceat(each, starts)
    moved = distances > np.clip(np.quantile(distances, _BOLDEST) / 4, *_THRESHOLDS)
    shares = moved.reshape(-1, height, _CELL, width, _CELL).mean(axis=(2, 4))
    return np.asarray((shares / _ENOUGH).clip(max=1), np.float32)


def _exposed_like(frame: NDArray[Any], plate: NDArray[Any]) -> NDArray[np.float32]:
    """The frame at the plate's exposure, since a phone keeps adjusting its own."""
    pixels = frame.astype(np.float32)
    gain = np.median((plate[::4, ::4] + 1) / (pixels[::4, ::4] + 1), axis=(0, 1))
    return np.asarray(gain * pixels, np.float32)
