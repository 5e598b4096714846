"""Following the camera by tracking a grid of patches from a keyframe into each later frame.

Errors do not add up from frame to frame, and a patch that was hidden is found again. Edges count
as well as corners, since the walls of a room have few corners.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.perception.camera.background import Matches, fit_background
from motiontune.perception.camera.poses import (
    Places,
    Pose,
    Poses,
    as_places,
    corner_paths,
    side,
    transform,
)
from motiontune.perception.stepwise import Image, Match
from motiontune.perception.tracks import inside
from motiontune.randomness import rng
from motiontune.video.display import Pixels

_PATCH = 15
_MARGIN = 9
_PATCHES_ACROSS = 17
_PRECISION = 0.5
"""How far a true match may be off, in pixels."""
_CONTRAST_FLOOR = 4.0
"""In grey levels. Fainter patterns may be noise, and are not raised to full contrast."""
_TEXTURE = 8.0
"""The least mean squared gradient along a direction, for a patch to be followed along it."""
_MISMATCH = 0.6
"""The most that a patch may differ from its match, as a share of its own contrast."""
_CROWD = 0.15
"""Patches within this share of the picture's side of each other share their vote."""
_MEMORY = 0.9
"""How much of its credit a patch keeps at each search. It earns the rest by agreeing."""
_LEAST_CREDIT = 0.15
"""The camera is lost once the keyframe's patches have only this share of their credit left."""
_REACH = 0.15
"""A keyframe serves until a corner of the picture has moved by this share of its side."""
_LEVELS = (2, 0)
"""Each frame is searched widely and then closely. A level of the pyramid doubles the range."""


def follow_camera(frames: Pixels) -> Poses | None:
    """The path through frames of about 200 pixels a side, or None if it cannot be trusted."""
    size, poses = (frames.shape[1], frames.shape[2]), [np.eye(3)]
    key, key_pose = _Keyframe(_even_contrast(frames[0])), poses[0]
    for image in map(_even_contrast, frames[1:]):
        if not all(key.search(image, levels) for levels in _LEVELS):
            return None
        poses.append(key.pose @ key_pose)
        if np.abs(corner_paths(key.pose, size)).max() > _REACH * side(size):
            key, key_pose = _Keyframe(image), poses[-1]
    return np.stack(poses)


class _Keyframe:
    """N patches, each with two directions. Those of a straight edge have a vote in only one."""

    def __init__(self, image: Image) -> None:
        self.pose: Pose = np.eye(3)
        """From this frame's pixels to those of the frame that was last searched."""
        self._image, self._size = image, (image.shape[0], image.shape[1])
        # Lucas–Kanade gives up on a clean straight edge. A faint grain stops it sliding along one.
        self._grain = rng(0, "grain").integers(0, 5, self._size, np.uint8)
        unit, (height, width) = side(self._size), self._size
        self._centring = np.array([[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, unit]])
        x, y = _grid(self._size)
        textures, axes = np.linalg.eigh(_structure_tensors(image)[y, x])
        useful = textures[:, 1] > _TEXTURE
        self._points = np.stack([x, y], -1)[useful].astype(np.float32)
        self._contrasts = _patch_means(np.abs(image - np.float32(128)))[y, x][useful]
        self._places = transform(self._centring, as_places(self._points))
        self._directions = np.array([1, 1j]) @ axes[useful]
        self._votes = _votes(self._places, 1 - _TEXTURE / textures[useful].clip(_TEXTURE))
        self._credit = self._votes.copy()

    def search(self, image: Image, levels: int) -> bool:
        """Move `pose` to `image`, and return whether it can be trusted."""
        if not len(self._points):
            return False
        ends, found = self._track(image, levels)
        matched = found[:, None] & (self._votes > 0)
        patches = np.nonzero(matched)[0]
        roll = np.exp(1j * np.arctan2(self.pose[1, 0], self.pose[0, 0]))
        matches = Matches(
            starts=self._places[patches],
            ends=transform(self._centring, as_places(ends[patches])),
            directions=self._directions[matched] * roll,
            weights=self._credit[matched],
            precision=_PRECISION / side(self._size),
        )
        uncentring = np.linalg.inv(self._centring)
        if not (fit := fit_background(matches, self._centring @ self.pose @ uncentring)):
            return False
        pose, agreement = fit
        self.pose = uncentring @ pose @ self._centring
        self._credit *= _MEMORY
        self._credit[matched] += (1 - _MEMORY) * agreement * self._votes[matched]
        return bool(self._credit.sum() > _LEAST_CREDIT * self._votes.sum())

    def _track(self, image: Image, levels: int) -> Match:
        """Lucas–Kanade, once `pose` is undone, so that zoom and roll do not deform the patches."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(image, self.pose, self._size[::-1], None, flags, 0, [128])
        there, found, differences = cv2.calcOpticalFlowPyrLK(
            cv2.add(self._image, self._grain),
            cv2.add(warped, self._grain),
            self._points,
            None,
            winSize=(_PATCH, _PATCH),
            maxLevel=levels,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
        )
        ends = np.asarray(
            cv2.perspectiveTransform(there.reshape(1, -1, 2), self.pose)[0], np.float32
        )
        alike = (found.ravel() == 1) & (differences.ravel() < _MISMATCH * self._contrasts)
        in_view = inside(ends - _PATCH // 2, (self._size[0] - _PATCH, self._size[1] - _PATCH))
        return ends, alike & in_view


def _grid(size: Size) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The x and y of the patches' centres. A very thin picture has none."""
    rows, columns = (
        np.linspace(_MARGIN, n - 1 - _MARGIN, round(_PATCHES_ACROSS * n / side(size)), dtype=int)
        for n in size
    )
    x, y = np.meshgrid(columns, rows if min(size) > 2 * _MARGIN else rows[:0])
    return x.ravel(), y.ravel()


def _structure_tensors(image: Image) -> NDArray[np.float32]:
    """`(H, W, 2, 2)`: the mean outer product of the gradient with itself, over each patch."""
    across, down = (cv2.Sobel(image, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
    means = [_patch_means(first * second) for first in (across, down) for second in (across, down)]
    return np.stack(means, -1).reshape(*image.shape, 2, 2)


def _votes(places: Places, clarities: NDArray[np.floating]) -> NDArray[np.float64]:
    """`(N, 2)`: a patch counts for less in a crowd, and near the centre, where subjects are."""
    nearness = np.exp(-((np.abs(places[:, None] - places) / _CROWD) ** 2))
    shares = (0.02 + np.abs(places) ** 2) / (3 + nearness @ clarities.sum(1))
    return np.asarray(clarities * len(shares) * shares[:, None] / shares.sum())


def _even_contrast(frame: Image) -> Image:
    """Grey detail about 128, of a like contrast on a dull wall and under any exposure."""
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Slopes continue past the border. A mirror would make a ridge there, which never moves.
    padded = np.pad(grey, _MARGIN, "reflect", reflect_type="odd")
    grey = np.asarray(cv2.GaussianBlur(padded, (3, 3), 0), np.float32)
    detail = (grey - _patch_means(grey))[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    even = detail / np.sqrt(_patch_means(detail**2) + _CONTRAST_FLOOR**2)
    return np.asarray((128.5 + 32 * even).clip(0, 255), np.uint8)


def _patch_means(values: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(cv2.blur(values, (_PATCH, _PATCH)), np.float32)
