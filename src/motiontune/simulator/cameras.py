"""How a camera moves: on purpose, or because it is held in a hand.

A pose is four numbers, each in pixels of a 64-pixel view: the camera's travel along x and along y,
and how far its zoom and its roll move the picture's edge. A path is a pose for each frame.
"""

from dataclasses import dataclass

import numpy as np

from motiontune.simulator.motions import FRAMES

EDGE = 32.0
"""The pixels from the picture's centre to its edge."""

_LEAST_SIZE = 0.5
_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class CameraPath:
    poses: np.ndarray
    """`(T, 4)`"""

    @property
    def places(self) -> np.ndarray:
        return self.poses[:, :2]

    @property
    def lenses(self) -> np.ndarray:
        """`(T, 2, 2)`: what zooms and rolls each picture about its centre."""
        turn = np.exp(self.poses[:, 2:] @ [1, 1j] / EDGE)
        return np.stack([turn.real, -turn.imag, turn.imag, turn.real], -1).reshape(-1, 2, 2)


@dataclass(frozen=True, eq=False)
class CameraMove:
    words: str
    """What the camera does."""
    stops: np.ndarray
    """`(N, 4)`: the poses that it passes through, at an even pace."""

    @property
    def poses(self) -> np.ndarray:
        times = np.linspace(0, len(self.stops) - 1, FRAMES)
        return np.stack([np.interp(times, range(len(own)), own) for own in self.stops.T], -1)

    def draw(self, random: np.random.Generator) -> CameraPath:
        return CameraPath(self.poses * random.uniform(0.9, 1.1))

    def matches(self, path: CameraPath) -> bool:
        """Whether `path` is this move, at half its size or more, to within a quarter (RMS)."""
        size = (path.poses * self.poses).sum() / (self.poses**2).sum()
        error = np.sqrt(((path.poses - size * self.poses) ** 2).sum(1).mean())
        reach = size * np.linalg.norm(self.poses, axis=1).max()
        return bool(size >= _LEAST_SIZE and error < _TOLERANCE * reach)


def _move(words: str, *stops: tuple[float, float, float, float]) -> CameraMove:
    return CameraMove(words, np.array([(0, 0, 0, 0), *stops], float))


CAMERA_MOVES = {
    "pan-right": _move("pans right", (16, 0, 0, 0)),
    "zoom-in": _move("zooms in", (0, 0, 8, 0)),
    "orbit": _move("orbits", (0, 0, 0, 16)),
    "nod": _move("nods", (0, 9, 0, 0), (0, 0, 0, 0)),
}


def draw_drift(random: np.random.Generator) -> CameraPath:
    """A hand that wanders 7 pixels in any direction, and leans and rolls a little."""
    angle = random.uniform(0, 2 * np.pi)
    end = [7 * np.cos(angle), 7 * np.sin(angle), *random.uniform(-1.5, 1.5, 2)]
    return CameraPath(np.linspace(np.zeros(4), end, FRAMES))


def draw_shake(random: np.random.Generator) -> CameraPath:
    """A hand that trembles by about a pixel about where it is held."""
    jolts = random.normal(0, [1.4, 1.4, 0.3, 0.7], (FRAMES + 1, 4))
    return CameraPath((jolts[:-1] + jolts[1:]) / 2)
