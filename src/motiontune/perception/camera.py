"""The camera's path through a video, as the points of its background show it.

Each point is anchored where it would have been in the first frame. A frame's pose is fitted to
those anchors, so that errors do not add up from frame to frame. The background is the set of
points that keeps its shape and spans the most of the picture: a subject may well have more points.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.perception.renewed_tracks import Positions, renewed_tracks
from motiontune.randomness import rng
from motiontune.video.display import Pixels

Poses: TypeAlias = NDArray[np.float64]
"""`(T, 3, 3)`: for each frame, the homography from the first frame's pixels (x, y, 1) to its."""
_Floats: TypeAlias = NDArray[np.float64]
_Fit: TypeAlias = Callable[[Positions, Positions, _Floats], _Floats]
"""The `(3, 3)` transform that takes anchors to points, given a weight for each."""

CAMERA_VERSION = 1
"""Increase this when paths change, so that cached ones are made again."""

_SIDES = (192, 256)
"""Frames are tracked at a size whose side, the root of its area, lies in this range."""

# Lengths from here on are shares of the picture's side.
_TOLERANCE = 0.003
"""How far a point of the background may stray from its anchor."""
_SLIP = 0.04
"""The share of its own travel that it may stray besides."""
_LEAST_POINTS = 8
_LEAST_SHARE = 0.25
_LEAST_SPAN = 0.25
_GUESSES = 48
_ROUNDS = 3
_HOMOGRAPHY_GAIN = 0.75
"""A homography is taken only if it leaves at most this share of a similarity's error."""
_MOST_PARALLAX = 1.5
_LEAST_ACTION = 0.025
_LEAST_ACTING_POINTS = 3


@dataclass(frozen=True)
class CameraReading:
    poses: Poses
    subject_acts: bool
    """Whether anything moves in a way that neither the camera nor parallax explains."""


def read_camera(frames: Pixels) -> CameraReading | None:
    """The camera's path through two frames or more, or None if it cannot be trusted."""
    size = np.array(frames.shape[2:0:-1])
    side = np.sqrt(size.prod())
    small = np.ceil(size * np.clip(side, *_SIDES) / side).astype(int)
    method = cv2.INTER_AREA if side > _SIDES[1] else cv2.INTER_CUBIC
    tracks = renewed_tracks(np.stack([cv2.resize(f, small, interpolation=method) for f in frames]))
    tracks = transform(_centring(small, size / side), tracks)
    found = _follow_background(tracks)
    if found is None or not found.is_trusted:
        return None
    centring = _centring(size, size / side)
    return CameraReading(np.linalg.inv(centring) @ found.poses @ centring, found.subject_acts)


def transform(poses: Poses, points: Positions) -> Positions:
    """Where `(..., 3, 3)` homographies take the points `(..., N)`, each given as x + iy."""
    moved = poses @ np.stack([points.real, points.imag, np.ones(points.shape)], -2)
    x, y = np.moveaxis(moved[..., :2, :] / moved[..., 2:, :], -2, 0)
    return np.asarray(x + 1j * y)


@dataclass(frozen=True)
class _Explanation:
    """A path, and how well it explains each track."""

    tracks: Positions
    poses: Poses
    misses: Positions
    """`(T, N)`: from where the path puts a point to where it is. It is 0 where it is not seen."""
    travel: Positions
    """`(T, N)`: how far the path has carried a point since it was found, and likewise 0."""

    @property
    def errors(self) -> _Floats:
        """`(N,)`: each track's worst miss, as a share of what the background is allowed."""
        return np.asarray((np.abs(self.misses) / _allowance(self.travel)).max(0))

    @property
    def usual_error(self) -> float:
        """The error of the better tracks, which are the background's."""
        lengths = np.isfinite(self.tracks).sum(0)
        return float(np.quantile(np.repeat(self.errors, lengths), _LEAST_SHARE))

    @property
    def is_trusted(self) -> bool:
        """Whether every step from one frame to the next shows enough of the background."""
        seen = np.isfinite(self.tracks[:-1] + self.tracks[1:])
        background = seen & (self.errors < 2)
        spans = _span(np.nan_to_num(self.tracks[1:]), background.astype(float))
        enough = background.sum(1) >= np.maximum(_LEAST_POINTS, _LEAST_SHARE * seen.sum(1))
        return bool(np.all(enough & (spans >= _LEAST_SPAN)))

    @property
    def subject_acts(self) -> bool:
        """By parallax, a still point misses by a constant multiple of the background's travel."""
        along = (self.misses * self.travel.conj()).real.sum(0)
        multiple = along / ((np.abs(self.travel) ** 2).sum(0) + 1e-12)
        parallax = multiple.clip(-_MOST_PARALLAX, _MOST_PARALLAX) * self.travel
        own = np.abs(self.misses - parallax).max(0)
        acting = own > np.maximum(_LEAST_ACTION, np.abs(parallax).max(0) / 2)
        return bool(acting.sum() >= _LEAST_ACTING_POINTS)


def _follow_background(tracks: Positions) -> _Explanation | None:
    """Find the background frame by frame, then fit to the tracks that stay with it throughout."""
    if np.isfinite(tracks[:-1] + tracks[1:]).sum(1).min() < _LEAST_POINTS:
        return None
    similar = _refined(_explain(tracks, _widest_similarity, np.ones(tracks.shape[1])), _similarity)
    general = _refined(similar, _homography)
    return general if general.usual_error < _HOMOGRAPHY_GAIN * similar.usual_error else similar


def _refined(found: _Explanation, fit: _Fit) -> _Explanation:
    for _ in range(_ROUNDS):
        scale = np.clip(3 * found.usual_error, 0.05, 1)
        found = _explain(found.tracks, fit, _agreement(found.errors / scale))
    return found


def _explain(tracks: Positions, fit: _Fit, weights: _Floats) -> _Explanation:
    seen, anchors, poses = np.isfinite(tracks), tracks[0].copy(), [np.eye(3)]
    for points, before, now in zip(tracks[1:], seen[:-1], seen[1:], strict=True):
        old, new = now & before, now & ~before
        poses.append(fit(anchors[old], points[old], weights[old]))
        anchors[new] = transform(np.linalg.pinv(poses[-1]), points[new])
    expected = transform(np.stack(poses), anchors)
    starts = tracks[seen.argmax(0), np.arange(len(anchors))]
    misses, travel = np.where(seen, [tracks - expected, expected - starts], 0)
    return _Explanation(tracks, np.stack(poses), misses, travel)


def _widest_similarity(anchors: Positions, points: Positions, weights: _Floats) -> _Floats:
    """RANSAC, in which a guess scores by its number of points times the area that they span."""
    first, second = rng(0, "camera", len(points)).integers(len(points), size=(2, _GUESSES, 1))
    turns = (points[first] - points[second]) / (anchors[first] - anchors[second] + 1e-12)
    misses = points - points[first] - turns * (anchors - anchors[first])
    votes = weights * _agreement(np.abs(misses) / _allowance(points - anchors))
    return _similarity(anchors, points, votes[np.argmax(votes.sum(1) * _span(points, votes))])


def _similarity(anchors: Positions, points: Positions, weights: _Floats) -> _Floats:
    """The shift, roll and zoom of least weighted squares."""
    terms = np.stack([anchors, np.ones_like(anchors)], -1)
    turn, shift = _least_squares(terms, points, weights)
    return np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    )


def _homography(anchors: Positions, points: Positions, weights: _Floats) -> _Floats:
    """It also follows the change of perspective when a camera with a wide lens turns."""
    own = np.stack([anchors.real, anchors.imag, np.ones(len(anchors))], -1)
    terms = np.concatenate([own, 1j * own, -points[:, None] * own[:, :2]], -1)
    terms, goals = (np.concatenate([each.real, each.imag]) for each in (terms, points))
    return np.append(_least_squares(terms, goals, np.tile(weights, 2)), 1).reshape(3, 3)


def _least_squares(terms: NDArray[Any], goals: NDArray[Any], weights: _Floats) -> NDArray[Any]:
    roots = np.sqrt(weights)
    return np.linalg.lstsq(terms * roots[:, None], goals * roots)[0]


def _allowance(travel: Positions) -> _Floats:
    return np.asarray(_TOLERANCE + _SLIP * np.abs(travel))


def _agreement(errors: _Floats) -> _Floats:
    """A weight that is 1 for no error, and falls quickly past an error of 1."""
    return 1 / (1 + errors**2) ** 3


def _span(points: Positions, weights: _Floats) -> _Floats:
    """`(...,)`: the area that weighted points `(..., N)` spread over. The whole picture has 1."""
    shares = weights / (weights.sum(-1, keepdims=True) + 1e-12)
    offsets = points - (shares * points).sum(-1, keepdims=True)
    size, stretch = (shares * np.abs(offsets) ** 2).sum(-1), np.abs((shares * offsets**2).sum(-1))
    return np.asarray(6 * np.sqrt(np.maximum(size**2 - stretch**2, 0)))  # 12 √det(covariance)


def _centring(size: NDArray[np.int_], extent: _Floats) -> _Floats:
    """From the pixels of a picture `(width, height)` to a rectangle of that extent about 0."""
    (across, down), (x, y) = extent / size, extent / size * (1 - size) / 2
    return np.array([[across, 0, x], [0, down, y], [0, 0, 1]])
