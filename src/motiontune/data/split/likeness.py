"""Whether two fingerprints show the same footage, given roughly how they line up in time.

One is cropped to fit the other. Then their mean pictures ("looks") and their changes over time must
both agree: two takes in one room look alike, and one motion in two rooms changes alike. A misfit is
1 minus a correlation, so colour grading does not affect it. Clips are `(T, rows, columns)`.
"""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from motiontune.video.fingerprint import BLUR, RATE, SIDE, Fingerprint, Floats, gaussian

_FOOTAGE_MISFIT = 0.11
"""In copies, the misfit of the changes plus `_LOOK_WEIGHT` times that of the looks is less."""
_LOOK_WEIGHT = 6
_PICTURE_MISFIT = 0.015
"""The limit for still clips. It is strict, since only their looks can tell them apart."""
_ROUGH_FIT = 0.8
"""The correlation that the best crop must reach, to be worth measuring."""

_REACH = 3 * RATE
"""Ticks that are compared on each side of a moment, however long the clips are."""
_ENOUGH = 2 * RATE
"""Clips that share fewer ticks must agree more closely, since they agree by chance more often."""
_SLACK = 4
"""Half ticks by which the moments may be out of step."""
_MARGINS = (0, 0.25, 0.5, 0.75, 1, 1.3, 1.6, 2)
"""The cells that a crop may take from each edge."""
_COVERED = 0.1
"""The share of a picture that a watermark may cover."""
_NOISE = 0.7
"""Levels by which rounding and compression change a cell."""
_SLIGHT = 30.0
"""Changes with a norm above about this are scaled down to the same norm."""
_SLOPE = np.array([-1, -2, -2, -1, 1, 2, 2, 1], np.float32) / 6
"""A derivative over half ticks. It is smooth, so the timing of single frames does not matter."""


def _crop(start: float, stop: float) -> Floats:
    """The matrix that stretches part of a row to a whole row, and leaves every crop as sharp.

    The outermost cells are left out, since a thin border may darken them.
    """
    step = (stop - start) / SIDE
    places = start + (np.arange(1, SIDE - 1) + 0.5) * step
    return gaussian(places, SIDE, np.sqrt((0.8 * step) ** 2 - BLUR**2))


_CROPS = np.stack([_crop(start, SIDE - end) for start, end in product(_MARGINS, repeat=2)])
_SQUARES = (_CROPS.mT @ _CROPS).reshape(len(_CROPS), -1)
_WHOLE = _CROPS[0]


class _Fit(NamedTuple):
    correlation: float
    rows: int
    columns: int


def same_picture(one: Fingerprint, other: Fingerprint) -> bool:
    """Whether two still clips show one picture."""
    clips = _fitted(one[:1], other[:1])
    return clips is not None and _look_misfit(*clips, covered=0) < _PICTURE_MISFIT


def same_footage(one: Fingerprint, other: Fingerprint, ticks: tuple[int, int]) -> bool:
    """Whether the clips agree around a tick of each, which would show the same moment."""
    first, second = ticks
    before = min(first, second, _REACH)
    after = min(len(one) - first, len(other) - second, _REACH)
    clips = _fitted(one[first - before : first + after], other[second - before : second + after])
    if clips is None:
        return False
    shared = min(before + after, _ENOUGH)
    evidence = shared / _ENOUGH * shared / min(len(one), len(other), _ENOUGH)
    misfit = _change_misfit(*clips) + _LOOK_WEIGHT * _look_misfit(*clips, covered=_COVERED)
    return misfit < _FOOTAGE_MISFIT * evidence


def _fitted(one: Fingerprint, other: Fingerprint) -> tuple[Floats, Floats] | None:
    """Both clips, with whichever shows more cropped to fit the other, if any crop does."""
    # Fine detail places a crop best, since the picture's border disturbs it least.
    a, b = (_look(clip, reach=1, ceiling=30) for clip in (one, other))
    fit, reverse = _best_crop(a, b), _best_crop(b, a)
    if reverse > fit:
        fit, one, other = reverse, other, one
    if fit.correlation < _ROUGH_FIT:
        return None
    return _CROPS[fit.rows] @ one @ _CROPS[fit.columns].T, _WHOLE @ other @ _WHOLE.T


def _best_crop(whole: Floats, part: Floats) -> _Fit:
    """The crop of `whole` that is most like `part`.

    A crop is Y · whole · Xᵀ, so two products of matrices try every Y with every X.
    """
    count, rows, target = len(_CROPS), _CROPS @ whole, _WHOLE @ part @ _WHOLE.T
    products = rows.reshape(count, -1) @ (target @ _CROPS).reshape(count, -1).T
    squares = (rows.mT @ rows).reshape(count, -1) @ _SQUARES.T
    scores = products / np.sqrt(squares * np.vdot(target, target) + 1e-6)
    return _Fit(float(scores.max()), *divmod(int(scores.argmax()), count))


def _look(clip: Fingerprint | Floats, reach: float, ceiling: float) -> Floats:
    """What stands out in the mean picture, from the cells within about `reach`.

    Detail counts up to about `ceiling` levels, or a watermark would outweigh the rest.
    """
    picture = clip.mean(axis=0, dtype=np.float32)
    surroundings = cv2.GaussianBlur(picture, (7, 7), reach, borderType=cv2.BORDER_REPLICATE)
    return np.tanh((picture - surroundings) / ceiling)


def _look_misfit(one: Floats, other: Floats, covered: float) -> float:
    """The misfit of two looks, without the share `covered` of the cells that differ most."""
    a, b = (_look(clip, reach=1.6, ceiling=10).ravel() for clip in (one, other))
    kept = np.argsort(np.abs(a - b))[: round(len(a) * (1 - covered))]
    return _misfit(a[kept], b[kept])


def _change_misfit(one: Floats, other: Floats) -> float:
    """The misfit of two clips' changes, at the shift in time that suits them best."""
    a, b = _changes(one), _changes(other)
    return min(
        _misfit(early[shift:], late[: len(late) - shift])
        for early, late in ((a, b), (b, a))
        for shift in range(min(_SLACK, len(a) // 4) + 1)
    )


def _changes(clip: Floats) -> Floats:
    """The change at each half tick. Norms are evened out, or a shared fade would dominate."""
    halves = clip.reshape(len(clip), -1).repeat(2, axis=0)
    changes = sliding_window_view(halves, len(_SLOPE), axis=0) @ _SLOPE
    changes -= changes.clip(-_NOISE, _NOISE)
    return changes / np.hypot(np.linalg.norm(changes, axis=1, keepdims=True), _SLIGHT)


def _misfit(one: Floats, other: Floats) -> float:
    scale = np.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1e-12)
    return float(1 - np.vdot(one, other) / scale)
