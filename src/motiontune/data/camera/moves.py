"""What a window's camera does: whether it moves at all, and the signs that it does so on purpose.

Lengths are shares of the picture's side, which is the root of its area.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motiontune.geometry import Size
from motiontune.perception.camera.poses import Places, corner_paths, side
from motiontune.perception.camera.reading import CameraReading

_STILL, _STILL_PIXELS = 0.003, 0.4
"""A fixed camera's picture stays within the larger of these two of its usual place."""
_LEAST_MOVE = 0.03
_BEYOND_DRIFT = 1 / 6
"""A hand that means to hold still does not carry a corner of the picture this far."""
_SMOOTHNESS = 4
"""A smooth move reaches this many times as far as the hand shakes about it."""
_DEGREE = 4
_TIMES = 16
_ALIKE = 0.92
"""The least cosine between two moves that are the same."""
_AS_NAMED = 0.7
"""The least cosine between a move and the direction that its caption names."""

_OUTWARDS = np.array([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j])
_SWEEPS = r"pan|tilt|truck|track|crane|pedestal|camera (?:move|slide|turn)"
_ZOOMS = r"zoom|doll|camera (?:push|pull|move)"
_NAMED: list[tuple[str, str, complex | Places]] = [
    (_SWEEPS, "left", 1),
    (_SWEEPS, "right", -1),
    (_SWEEPS, "up", 1j),
    (_SWEEPS, "down", -1j),
    (_ZOOMS, "in|forward|closer", _OUTWARDS),
    (_ZOOMS, "out|back|away", -_OUTWARDS),
]
"""Verbs and directions in captions, and where each sends the picture's corners."""


@dataclass(frozen=True, eq=False)
class Move:
    reading: CameraReading
    size: Size

    @property
    def is_fixed(self) -> bool:
        strays = np.abs(self._corners - self._corners.mean(0)).mean(1)
        return bool(strays.max() < max(_STILL, _STILL_PIXELS / side(self.size)))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the camera goes somewhere, rather than only trembling."""
        shake = np.abs(self._corners - self._trend(len(self._corners))).mean()
        return self._reach > max(_LEAST_MOVE, _SMOOTHNESS * shake)

    @property
    def is_beyond_drift(self) -> bool:
        return self._reach > _BEYOND_DRIFT

    def is_named_in(self, caption: str) -> bool:
        """Whether the caption gives the direction that the camera really takes."""
        travel = _unit(self._course[-1] - self._course[0])
        return any(
            np.vdot(_unit(np.full(4, way, complex)), travel).real > _AS_NAMED
            for verbs, words, way in _NAMED
            if re.search(
                rf"\b(?:{verbs})(?:[a-z]?(?:e?s|ed|ing)|y)?(?: \w+ly| to| the)*[ -](?:{words})"
                r"(?:wards?|s)?\b",
                caption.lower(),
            )
        )

    def is_like(self, other: "Move") -> bool:
        """Whether two cameras take the same smooth course, at any size."""
        smooth = self.is_smooth and other.is_smooth
        return smooth and bool(np.vdot(self._shape, other._shape).real > _ALIKE)

    @cached_property
    def _corners(self) -> Places:
        return corner_paths(self.reading.poses, self.size) / side(self.size)

    def _trend(self, times: int) -> Places:
        """`(times, 4)`: the corners' paths without the shake, as a polynomial in time."""
        frames = len(self._corners)
        terms = min(_DEGREE, frames // 4 + 1) + 1
        given, asked = (np.vander(np.linspace(-1, 1, count), terms) for count in (frames, times))
        return np.asarray(asked @ np.linalg.lstsq(given, self._corners)[0], complex)

    @cached_property
    def _course(self) -> Places:
        return self._trend(_TIMES)

    @cached_property
    def _shape(self) -> Places:
        return _unit(self._course - self._course.mean(0))

    @cached_property
    def _reach(self) -> float:
        return float(np.abs(self._course[:, None] - self._course).max())


def _unit(vector: Places) -> Places:
    return vector / (np.linalg.norm(vector) + 1e-12)
