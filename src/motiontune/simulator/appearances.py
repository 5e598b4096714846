"""How a clip looks, apart from what happens in it. Only the block has a strong colour."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

COLOURS = {
    "red": (0.92, 0.12, 0.12),
    "yellow": (0.95, 0.88, 0.12),
    "green": (0.12, 0.85, 0.15),
    "cyan": (0.12, 0.88, 0.92),
    "blue": (0.12, 0.20, 0.95),
    "purple": (0.82, 0.12, 0.90),
}
FLOORS = ("checked", "dotted", "mottled")

_PROPS = {"pusher": (0.10, 0.10, 0.10), "ball": (0.98, 0.98, 0.98), "bar": (0.85, 0.85, 0.85)}
_PERIOD = 48
_TEXELS = 4


@dataclass(frozen=True)
class Appearance:
    colour: str
    floor: str = FLOORS[0]
    tint: tuple[float, float, float] = (0.5, 0.5, 0.5)
    """The floor's mean red, green and blue."""
    offset: tuple[float, float] = (0.0, 0.0)
    """How far the floor's pattern is shifted."""

    def paint(self, name: str) -> np.ndarray:
        """The colour of an object, as red, green and blue in [0, 1]."""
        return np.array(COLOURS[self.colour] if name == "block" else _PROPS[name], np.float32)

    def floor_pattern(self, points: np.ndarray) -> np.ndarray:
        """The floor's brightness `(H, W)`, about 1, at the floor points `(H, W, 2)`."""
        texels = (points + np.array(self.offset, np.float32)) * _TEXELS
        return cv2.remap(
            _tile(self.floor),
            texels[..., 0],
            texels[..., 1],
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_WRAP,
        )


def draw_appearance(random: np.random.Generator, colour: str | None = None) -> Appearance:
    drawn = list(COLOURS)[random.integers(len(COLOURS))]
    red, green, blue = random.uniform(0.42, 0.6) + random.uniform(-0.055, 0.055, 3)
    x, y = random.uniform(0, _PERIOD, 2)
    floor = FLOORS[random.integers(len(FLOORS))]
    return Appearance(colour or drawn, floor, (red, green, blue), (x, y))


def object_pattern(name: str, points: np.ndarray) -> np.ndarray:
    """An object's brightness `(N,)` at `points` `(N, 3)` in its own frame, in units of its size."""
    x, y, z = points.T
    if name == "block":
        pip = np.exp(-(((x**2 + y**2) / 0.2) ** 1.5))
        return np.where(z > 0.999, 1 - 0.42 * pip, 0.8)
    if name == "bar":
        return 0.92 + 0.08 * np.cos(32 * y)
    return 0.6 + 0.4 * z


@cache
def _tile(floor: str) -> np.ndarray:
    """One period of a floor's pattern."""
    x = np.linspace(0, 2 * np.pi, _PERIOD * _TEXELS, endpoint=False, dtype=np.float32)
    y = x[:, None]
    waves = {
        "checked": 2.5 * np.sin(2 * x) * np.sin(2 * y),
        "dotted": 0.9 * (np.cos(3 * x) + np.cos(3 * y)) - 0.6,
        "mottled": 0.6 * (np.sin(3 * x + y) + np.sin(x - 3 * y + 1) + np.sin(2 * x + 2 * y + 2)),
    }
    return 1 + 0.2 * np.tanh(waves[floor])
