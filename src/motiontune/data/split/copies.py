"""Finding the clips that are copies of one another, without comparing every pair.

Each moment of a clip is described by its coarsest changes, which survive cropping and grading.
Random hyperplanes sort similar descriptions into the same batch. In each round, every group of
copies takes its nearest moment in another group, and `likeness` decides whether the two are one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from motiontune.data.split.likeness import same_footage, same_picture
from motiontune.randomness import rng
from motiontune.video.fingerprint import SIDE, Fingerprint, Floats

_MOMENT = 6
"""The length of a moment, in a fingerprint's ticks. A trimmed copy must keep at least this much."""
_WAVES = 5
"""The cosines that describe a picture, along each axis."""
_FAINT = 6.0
"""A description with a smaller norm than this may be mostly noise."""
_RESTING = 4
"""Levels out of 255 by which a cell of a still clip may vary."""
_NEAR = 0.7
"""The least cosine between descriptions that is worth a closer look."""
_BATCH = 128
_HYPERPLANES = 24
_ROUNDS = 10
_PATIENCE = 3
"""A group stops looking after this many failures in a row. Others may still find it."""
_STILL = -1
"""The tick that is given to the single description of a still clip."""


def _cosines(length: int, count: int) -> Floats:
    """The first `count` rows of the discrete cosine transform."""
    waves = np.cos(np.pi / length * np.arange(count)[:, None] * (np.arange(length) + 0.5))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


_SPACE = _cosines(SIDE, _WAVES)
_TIME = _cosines(_MOMENT, 3)[1:] * np.array([[1], [1.5]], np.float32)
"""The speed of a change, and its acceleration, which is weaker but tells moments apart."""
_MIRROR = np.tile((-1) ** np.arange(_WAVES), len(_TIME) * _WAVES).astype(np.float32)
"""A mirror turns the sign of the odd waves across the picture."""


class _Match(NamedTuple):
    """A moment of each of two clips, whose descriptions are alike."""

    clips: tuple[int, int]
    ticks: tuple[int, int]
    mirrored: bool

    @property
    def alignment(self) -> tuple[int, int, int, bool]:
        """A key that matches share if they line up the same two clips in nearly the same way."""
        (one, first), (other, second) = sorted(zip(self.clips, self.ticks, strict=True))
        return one, other, round((first - second) / 3), self.mirrored

    def holds(self, clips: Sequence[Fingerprint]) -> bool:
        one, other = (clips[index] for index in self.clips)
        if self.mirrored:
            other = other[..., ::-1]
        if self.ticks[0] == _STILL:
            return same_picture(one, other)
        return same_footage(one, other, self.ticks)


def find_copies(fingerprints: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """Pairs of indices, whose connected components are the groups of copies."""
    firsts: dict[bytes, int] = {}
    pairs = []
    for index, fingerprint in enumerate(fingerprints):
        if len(fingerprint) and (first := firsts.setdefault(fingerprint.tobytes(), index)) < index:
            pairs.append((first, index))
    distinct = list(firsts.values())
    if len(distinct) > 1:
        found = _join([_lengthened(fingerprints[index]) for index in distinct])
        pairs += [(distinct[min(pair)], distinct[max(pair)]) for pair in found]
    return sorted(pairs)


def _join(clips: Sequence[Fingerprint]) -> Iterator[tuple[int, int]]:
    """The pairs of copies, less those that other pairs already connect."""
    moments, tried = _Moments(clips), set()
    groups, failures = np.arange(len(clips)), np.zeros(len(clips), int)
    for turn in range(_ROUNDS):
        labels, looking = groups.copy(), failures < _PATIENCE
        if not looking[labels].any():
            return
        for match in moments.matches(labels, looking, turn):
            one, other = match.clips
            if groups[one] == groups[other] or match.alignment in tried:
                continue
            tried.add(match.alignment)
            looking[labels[one]] = False
            if match.holds(clips):
                groups[groups == groups[other]] = groups[one]
                failures[groups[one]] = 0
                yield one, other
            else:
                failures[groups[one]] += 1


class _Moments:
    """The descriptions of all clips, each with its clip and its tick."""

    def __init__(self, clips: Sequence[Fingerprint]) -> None:
        ticks, descriptions = zip(*map(_describe, clips), strict=True)
        self._clips = np.repeat(np.arange(len(clips)), list(map(len, ticks)))
        self._ticks = np.concatenate(ticks)
        self._descriptions = np.concatenate(descriptions)

    def matches(
        self, labels: NDArray[np.int64], looking: NDArray[np.bool_], turn: int
    ) -> Iterator[_Match]:
        """Moments with their nearest in another group, the most alike first.

        Args:
            labels: Each clip's group.
            looking: Whether each group wants a match. The caller may change it between matches.
            turn: Each turn sorts the moments into other batches.
        """
        planes = rng(0, "copies", turn).standard_normal((_HYPERPLANES + 1, len(_MIRROR)), "f4")
        # Every moment is turned to face the same way, so that it meets its mirror image.
        flipped = self._descriptions @ (planes[0] * (_MIRROR < 0)) < 0
        facing = self._descriptions * np.where(flipped[:, None], _MIRROR, 1)
        codes = (facing @ planes[1:].T > 0) @ 2 ** np.arange(_HYPERPLANES)
        groups, still = labels[self._clips], self._ticks == _STILL
        nearest, cosines = np.zeros(len(codes), int), np.zeros(len(codes))
        for kind in (np.flatnonzero(still), np.flatnonzero(~still)):
            order = kind[np.argsort(codes[kind], kind="stable")]
            for start in range(0, len(order), _BATCH):
                batch = order[start : start + _BATCH]
                table = facing[batch] @ facing[batch].T * (groups[batch, None] != groups[batch])
                nearest[batch], cosines[batch] = batch[table.argmax(axis=1)], table.max(axis=1)
        for one in np.argsort(-cosines, kind="stable")[: np.sum(cosines > _NEAR)]:
            if looking[groups[one]]:
                other = nearest[one]
                yield _Match(
                    (int(self._clips[one]), int(self._clips[other])),
                    (int(self._ticks[one]), int(self._ticks[other])),
                    bool(flipped[one] != flipped[other]),
                )


def _lengthened(clip: Fingerprint) -> Fingerprint:
    """The clip, with its last picture repeated if it is shorter than a moment."""
    missing = _MOMENT - len(clip)
    return np.pad(clip, ((0, missing), (0, 0), (0, 0)), "edge") if missing > 0 else clip


def _describe(clip: Fingerprint) -> tuple[NDArray[np.int64], Floats]:
    """The middle tick of each moment that changes, and its description, of a length up to 1.

    A still clip is described by its picture. One that is nearly still is described in both ways,
    since its copy may vary a little more or less.
    """
    waves = (_SPACE @ clip @ _SPACE.T).reshape(len(clip), -1)
    changes = (sliding_window_view(waves, _MOMENT, axis=0) @ _TIME.T).mT.reshape(-1, len(_MIRROR))
    lengths = np.linalg.norm(changes, axis=1)
    faint = min(_FAINT, lengths.max() / 4)
    unrest = np.ptp(clip, axis=0).max()
    starts = np.flatnonzero((lengths > faint) & (unrest > _RESTING / 2))
    ticks, rows = starts + _MOMENT // 2, changes[starts] / np.hypot(lengths[starts, None], faint)
    if unrest > _RESTING:
        return ticks, rows
    picture = np.zeros_like(_MIRROR)
    picture[1 : _WAVES**2] = waves[0, 1:]  # The first wave is only the brightness.
    return np.append(ticks, _STILL), np.vstack([rows, picture / (np.linalg.norm(picture) + 1)])
