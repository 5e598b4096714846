"""Finding the background among matched patches, and the homography that moves it.

Places are measured from the picture's centre, in units of its side. The background is the set of
patches that move as one and span the most of the picture: a subject may well have more patches.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motiontune.perception.camera.poses import Places, Pose, transform
from motiontune.randomness import rng

_PARALLAX = 0.01
"""The share of the camera's travel by which a patch of the background may miss the pose."""
_GUESSES, _MATCHES_PER_GUESS = 64, 5
_ROUNDS = 4
_LEAST_SUPPORT = 10
_LEAST_SHARE = 0.25
_LEAST_SPAN = 0.25


@dataclass(frozen=True)
class Matches:
    """Each says how far a patch has moved along one direction. A corner gives two, an edge one."""

    starts: Places
    ends: Places
    directions: Places
    """Of length 1."""
    weights: NDArray[np.float64]
    precision: float
    """How far a true match may be off."""


def fit_background(matches: Matches, expected: Pose) -> tuple[Pose, NDArray[np.float64]] | None:
    """The pose and each match's agreement with it, from 0 to 1, or None if too few agree."""
    if matches.weights.sum() < _LEAST_SUPPORT:
        return None
    starts, ends, across = matches.starts, matches.ends, matches.directions.conj()
    terms = (_flows(starts, ends) * across[:, None]).real
    travel = transform(expected, starts) - starts
    tolerance = matches.precision + _PARALLAX * np.abs(travel).mean()
    moved = ((ends - starts) * across).real

    # RANSAC, for the shift, zoom and roll that the expected pose lacks.
    misses = moved - (travel * across).real
    chances = matches.weights / matches.weights.sum()
    picks = rng(0, "background").choice(len(moved), (_GUESSES, _MATCHES_PER_GUESS), p=chances)
    guesses = _solve(terms[picks, :4], misses[picks], np.full(4, 1e-3))
    guesses[0] = 0
    each = matches.weights * _agreement((misses - guesses @ terms[:, :4].T) / tolerance)
    votes = each[np.argmax(each.sum(1) * _span(starts, each))]

    # A camera changes the perspective only as it travels, and stretches the picture even less.
    perspective = 0.003 + np.abs(travel.mean())
    ridge = (matches.precision / np.repeat([1, 1, perspective / 10, perspective], 2)) ** 2
    for _ in range(_ROUNDS):
        amounts = _solve(terms * np.sqrt(votes)[:, None], moved * np.sqrt(votes), ridge)
        errors = (moved - terms @ amounts) / tolerance
        votes = matches.weights * _agreement(errors)

    enough = votes.sum() >= max(_LEAST_SUPPORT, _LEAST_SHARE * matches.weights.sum())
    if not enough or _span(starts, votes) < _LEAST_SPAN:
        return None
    return _homography(amounts), _agreement(errors / 2)


def _flows(starts: Places, ends: Places) -> Places:
    """`(N, 8)`: the flows of two shifts, zoom, roll, two stretches and two perspectives."""
    pairs = [flow * turn for flow in (starts**0, starts, starts.conj()) for turn in (1, 1j)]
    return np.stack([*pairs, -ends * starts.real, -ends * starts.imag], -1)


def _homography(amounts: NDArray[np.float64]) -> Pose:
    """The homography that has these amounts of the eight flows."""
    x, y, zoom, roll, stretch, shear, across, down = amounts
    return np.array(
        [
            [1 + zoom + stretch, shear - roll, x],
            [shear + roll, 1 + zoom - stretch, y],
            [across, down, 1],
        ]
    )


def _solve(
    terms: NDArray[np.float64], goals: NDArray[np.float64], ridge: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Ridge regression of the goals `(..., N)` on the terms `(..., N, K)`."""
    solved = np.linalg.solve(terms.mT @ terms + np.diag(ridge), terms.mT @ goals[..., None])
    return np.asarray(solved[..., 0], float)


def _agreement(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    """A weight that is 1 for no error, and falls quickly past an error of 1."""
    return 1 / (1 + errors**2) ** 2


def _span(places: Places, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The area that places cover under each row of weights, as 12 √det(covariance)."""
    shares = weights / weights.sum(-1, keepdims=True)
    centre = shares @ places
    size = shares @ np.abs(places) ** 2 - np.abs(centre) ** 2
    stretch = np.abs(shares @ places**2 - centre**2)
    return np.asarray(6 * np.sqrt(np.maximum(size**2 - stretch**2, 0)))
