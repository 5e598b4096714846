"""The block's motions: their words, their shapes, and how a path is recognised as one.

A path is `(T, 2)`: x to the right and y down, in pixels of a 64-pixel view, from its centre.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np

FRAMES = 17
FPS = 8
REACH = 20.0
"""How far the block's centre may stray along each axis, which keeps it in view."""

_STILL = 3.0
_TOLERANCE = 0.11
_OUTLINE_POINTS = 24


@dataclass(frozen=True, eq=False)
class Motion:
    words: str
    """What the block does, with `{s}` where a verb takes its third-person ending."""
    shape: np.ndarray | None = None
    """A polyline of complex numbers x + iy, or None for a new random one each time."""
    length: tuple[float, float] = (0.0, 0.0)
    """The least and the greatest distance travelled, in pixels."""
    least_frames: int = FRAMES - 1
    """How few steps the motion may take; the block rests before and after."""


def _arc(chord: complex) -> np.ndarray:
    """Nearly half a circle, clockwise in the picture."""
    points = np.exp(1j * np.linspace(0, 2.9, 33)) - 1
    return points / points[-1] * chord


_AXES = {"right": 1 + 0j, "down": 1j, "left": -1 + 0j, "up": -1j}
_DIRECTIONS = _AXES | {
    f"{v}-{h}": _AXES[v] + _AXES[h] for v in ("up", "down") for h in ("left", "right")
}

MOTIONS: dict[str, Motion] = {
    **{
        name: Motion(f"slide{{s}} {name}", np.array([0, step]), (22, 32), 10)
        for name, step in _DIRECTIONS.items()
    },
    **{
        f"{first}-then-{second}": Motion(
            f"slide{{s}} {first} and turn{{s}} {second}wards",
            np.array([0, a, a + b]),
            (40, 54),
            13,
        )
        for first, a in _AXES.items()
        for second, b in _AXES.items()
        if (a * b).real == 0
    },
    **{
        f"curve-{name}": Motion(f"curve{{s}} {name}", _arc(step), (36, 50), 12)
        for name, step in _AXES.items()
    },
    "still": Motion("stay{s} still", np.zeros(2, complex)),
    "wander": Motion("wander{s} about", length=(40, 72)),
    "circle": Motion("move{s} in a circle", np.exp(1j * np.linspace(0, 2 * np.pi, 65)), (58, 70)),
    "out-and-back": Motion("slide{s} right and come{s} back", np.array([0, 1, 0j]), (42, 54)),
}
STRAIGHT = tuple(_DIRECTIONS)
HELD_OUT = ("circle", "out-and-back")
"""Motions that the built-in model has never seen, and so can be taught."""
TRAINED = tuple(name for name in MOTIONS if name not in HELD_OUT)
NEW_MOTIONS = {
    "bounce": Motion("bounce{s}", np.array([0, 1 + 1.4j, 2]), (46, 56)),
    "zigzag": Motion("zigzag{s}", np.array([0, 1, 1j, 1 + 1j]), (62, 72)),
    "hop": Motion("hop{s}", np.array([0, -1j, 0]), (42, 54)),
    "stairs": Motion("take{s} the stairs", np.array([0, -1, -1 + 1.3j, -2 + 1.3j]), (52, 62)),
}
"""More that it has never seen, which only lessons have. It does not know their words either."""
ALL_MOTIONS = MOTIONS | NEW_MOTIONS


def draw_path(name: str, random: np.random.Generator) -> np.ndarray:
    """One performance of a motion, with its own size, tilt, place and timing."""
    motion = ALL_MOTIONS[name]
    while True:
        shape = _ramble(random) if motion.shape is None else motion.shape
        scale = random.uniform(*motion.length) / max(_travelled(shape)[-1], 1e-9)
        steps = random.uniform(motion.least_frames, FRAMES - 1)
        onset = random.uniform(0, FRAMES - 1 - steps)
        points = _along(shape, np.clip((np.arange(FRAMES) - onset) / steps, 0, 1))
        points = points * scale * np.exp(1j * random.uniform(-0.07, 0.07))
        path = np.stack([points.real, points.imag], -1)
        slack = REACH - np.ptp(path, axis=0) / 2
        # A ramble that happens to be a named motion would leak the held-out ones into training.
        if slack.min() >= 0 and (motion.shape is not None or _nearest(path)[1] > 1.5 * _TOLERANCE):
            middle = (path.min(0) + path.max(0)) / 2
            return path - middle + random.uniform(-1, 1, 2) * np.minimum(slack, 12)


def recognise(path: np.ndarray, among: Collection[str] = MOTIONS) -> str | None:
    """The motion that a path performs, wherever and at whatever pace, or None.

    Its outline must lie within a root-mean-square distance of 11% of the motion's extent, and it
    must be at least two thirds as large as the smallest true performance.
    """
    if _extent(path @ [1, 1j]) < _STILL:
        return "still"
    name, distance, length = _nearest(path, among)
    is_large = length > ALL_MOTIONS[name].length[0] * 2 / 3
    return name if distance < _TOLERANCE and is_large else None


def _nearest(path: np.ndarray, among: Collection[str] = MOTIONS) -> tuple[str, float, float]:
    """The motion of the nearest shape, the distance to it, and its length at the path's size."""
    points = path @ [1, 1j]
    names, outlines, lengths = _templates(tuple(among))
    distances = np.sqrt(np.mean(np.abs(outlines - _outline(points)) ** 2, axis=1))
    best = distances.argmin()
    return names[best], distances[best], lengths[best] * _extent(points)


@cache
def _templates(among: tuple[str, ...]) -> tuple[list[str], np.ndarray, list[float]]:
    shapes = ((name, ALL_MOTIONS[name].shape) for name in among)
    named = [(name, shape) for name, shape in shapes if shape is not None and shape.any()]
    return (
        [name for name, _ in named],
        np.stack([_outline(shape) for _, shape in named]),
        [_travelled(shape)[-1] / _extent(shape) for _, shape in named],
    )


def _outline(points: np.ndarray) -> np.ndarray:
    """Evenly spaced points along a polyline, centred and scaled to an extent of 1."""
    # Jitter of a resting block is not travel.
    kept = [points[0]]
    for point in points[1:]:
        if abs(point - kept[-1]) > 0.04 * _extent(points):
            kept.append(point)
    outline = _along(np.array(kept), np.linspace(0, 1, _OUTLINE_POINTS))
    return (outline - outline.mean()) / _extent(points)


def _ramble(random: np.random.Generator) -> np.ndarray:
    """A polyline whose heading changes smoothly and at random."""
    headings = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 1.7, 5))
    return np.cumsum(np.exp(1j * np.interp(np.linspace(0, 4, 33), np.arange(5), headings)))


def _extent(points: np.ndarray) -> float:
    return float(np.abs(points[:, None] - points).max())


def _travelled(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))])


def _along(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where a polyline is after each share of its length."""
    travelled = _travelled(points)
    return np.interp(shares * travelled[-1], travelled, points)
