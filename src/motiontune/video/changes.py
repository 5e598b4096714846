"""Where a video moves, and where it cuts, judged from thumbnails as they stream past."""

from itertools import groupby

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from motiontune.video.display import Pixels

THUMBNAIL = (64, 64)

_VISIBLE = 12
"""Levels out of 255 by which a pixel must change to count as moving. Noise stays below."""
_CUT_MARGIN = 4.0
_CUT_RATIO = 2.0
_NEIGHBOURS = 6
_UNCHANGED = 1.0
_LONGEST_HOLD = 3
"""How often an animation may repeat one drawing. A longer hold is a shot of its own."""


class Changes:
    """Takes a video's thumbnails one at a time."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._grid = np.indices(THUMBNAIL, np.float32)[::-1].transpose(1, 2, 0)
        self._previous: Pixels | None = None
        self._resting: Pixels | None = None
        self._surprise: list[float] = []
        self._repeated: list[bool] = []
        self._moved: list[bool] = []

    def add(self, whole: Pixels) -> None:
        """Take the next frame. Only its middle, of the size `THUMBNAIL`, is looked at."""
        top, left = (
            round((has - kept) / 2) for has, kept in zip(whole.shape, THUMBNAIL, strict=False)
        )
        thumbnail = whole[top : top + THUMBNAIL[0], left : left + THUMBNAIL[1]]
        previous, self._previous = self._previous, thumbnail
        change = 0.0 if previous is None else _difference(previous, thumbnail)
        self._repeated.append(previous is not None and change < _UNCHANGED)
        if previous is not None and change >= _UNCHANGED:  # A smaller change cannot be a cut.
            change = min(change, self._unexplained(previous, thumbnail))
        self._surprise.append(change)
        # Against the last frame that moved, not the one before, so that slow motion adds up.
        moved = self._resting is None or cv2.absdiff(self._resting, thumbnail).max() > _VISIBLE
        self._moved.append(bool(moved))
        if moved:
            self._resting = thumbnail

    def moved(self) -> NDArray[np.bool_]:
        """Per frame, whether anything has visibly moved since the last frame marked so."""
        return np.array(self._moved)

    def cuts(self) -> NDArray[np.int64]:
        """The frames that begin a new shot.

        At a cut, the change that optical flow cannot explain is well over twice that of the
        frames around it. Flow explains a fast pan, and water or flicker changes all frames alike.
        A frame is compared with its second largest neighbour, so that two close cuts do not hide
        each other. Frames that only repeat a drawing, as in animation, are left out.
        """
        fresh = np.flatnonzero(~self._held())
        surprise = np.array(self._surprise)[fresh]
        around = sliding_window_view(np.pad(surprise, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
        usual = np.sort(np.delete(around, _NEIGHBOURS, axis=1), axis=1)[:, -2]
        return fresh[surprise > _CUT_MARGIN + _CUT_RATIO * usual]

    def _held(self) -> NDArray[np.bool_]:
        runs = (list(run) for _, run in groupby(self._repeated))
        return np.array([same and len(run) <= _LONGEST_HOLD for run in runs for same in run])

    def _unexplained(self, before: Pixels, after: Pixels) -> float:
        """The mean absolute difference that is left once `before` is warped onto `after`."""
        new, old = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (after, before))
        source = self._grid + self._flow.calc(new, old, None)  # type: ignore[call-overload]
        warped = cv2.remap(before, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return _difference(warped, after)


def _difference(one: cv2.typing.MatLike, other: Pixels) -> float:
    return cv2.norm(one, other, cv2.NORM_L1) / other.size
