"""Finding the block, the pucks and the floor in a video of the simulated world."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from motiontune.simulator.actions import BLOCK_HALF_WIDTH
from motiontune.simulator.measures import Reading, read_block
from motiontune.simulator.shots import SIZE, pixel_grid

BLOCK_WIDTH = 2 * BLOCK_HALF_WIDTH
PUCK_RADIUS = 5.0

_TINTED = 45
"""A pixel with more chroma than this (of 255) is part of a block. No floor has more than 34."""
_DARK = 55
"""A pixel with no channel this bright is part of a puck. Pucks reach 26, and floors start at 74."""
_LIGHT = 1.3
"""A ball or bar is this many times the mean brightness. No floor's pattern reaches 1.27."""
_PUCK_AREA = np.pi * PUCK_RADIUS**2


@dataclass(frozen=True, eq=False)
class Sighting:
    """A place is a complex number x + iy, in pixels of a 64-pixel view, from its centre."""

    frames: np.ndarray

    @classmethod
    def of(cls, frames: np.ndarray) -> "Sighting":
        height, width = frames.shape[1:3]
        scale = SIZE[0] / min(height, width)
        size = round(width * scale), round(height * scale)
        return cls(np.stack([cv2.resize(f, size, interpolation=cv2.INTER_AREA) for f in frames]))

    @cached_property
    def block(self) -> Reading:
        return read_block(self.frames)

    @cached_property
    def path(self) -> np.ndarray:
        """`(T,)`: the block's place, or NaN."""
        return self.block.path @ [1, 1j] - self._centre

    @cached_property
    def strength(self) -> float:
        """The median chroma of the block, which falls when the floor shows through it."""
        chroma = self._chroma[(self._chroma > _TINTED) & self._near_block]
        return float(np.median(chroma)) if chroma.size else 0.0

    @cached_property
    def one_block(self) -> np.ndarray:
        """`(T,)`: whether a block is seen, with under a quarter of a block's colour elsewhere."""
        stray = ((self._chroma > _TINTED) & ~self._near_block).sum((1, 2))
        return np.isfinite(self.path) & (stray < BLOCK_WIDTH**2 / 4)

    @cached_property
    def pucks(self) -> list[np.ndarray]:
        """The pucks' places in each frame. A quarter of one counts. Two that touch are two."""
        found = []
        for dark in self._dark:
            _, _, statistics, centres = cv2.connectedComponentsWithStats(dark.astype(np.uint8))
            shares = statistics[1:, cv2.CC_STAT_AREA] / _PUCK_AREA
            counts = np.maximum(shares.round(), shares > 1 / 4).astype(int)
            found.append(np.repeat(centres[1:] @ [1, 1j] - self._centre, counts))
        return found

    @property
    def puck_count(self) -> int:
        """How many pucks most frames show."""
        return int(np.bincount([len(places) for places in self.pucks]).argmax())

    @cached_property
    def light_things(self) -> float:
        """The median area of any ball or bar, as a multiple of a puck's area."""
        darkest = self.frames.min(-1)
        light = darkest > _LIGHT * darkest.mean(where=self.floor | ~self.floor.any())
        return float(np.median(light.sum((1, 2))) / _PUCK_AREA)

    @cached_property
    def floor(self) -> np.ndarray:
        """`(T, H, W)`: the pixels that are clear of every block and puck, and of their rims."""
        objects = ((self._chroma > _TINTED) | self._dark).astype(np.uint8)
        return np.stack([cv2.dilate(each, np.ones((5, 5), np.uint8)) == 0 for each in objects])

    def inset(self, places: np.ndarray) -> np.ndarray:
        """How far inside the picture's edge each place lies."""
        corner = self._centre + (0.5 + 0.5j)
        return np.minimum(corner.real - np.abs(places.real), corner.imag - np.abs(places.imag))

    @property
    def _centre(self) -> complex:
        height, width = self.frames.shape[1:3]
        return complex(width - 1, height - 1) / 2

    @cached_property
    def _chroma(self) -> np.ndarray:
        return np.ptp(self.frames, axis=-1)

    @cached_property
    def _dark(self) -> np.ndarray:
        return self.frames.max(-1) < _DARK

    @cached_property
    def _near_block(self) -> np.ndarray:
        size = self.frames.shape[1:3]
        places = (pixel_grid(size) @ [1, 1j] - self._centre).reshape(size)
        return np.abs(places - self.path[:, None, None]) < BLOCK_WIDTH
