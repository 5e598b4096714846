"""Telling a model that learned the motion of some clips from one that learned only their look.

    contrast = L_flow(clip) − ½ [L_flow(clip backwards) + L_flow(clip with its halves swapped)]

Learning the look lowers the loss in any order of the frames, and leaves the contrast as it was.
Learning the motion lowers the loss most in the true order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motiontune.data.clips import Clip
from motiontune.finetune.probes import NoiseDraw
from motiontune.finetune.tuned import Tuned
from motiontune.randomness import rng

LEVELS = 12
"""More than held-out loss has, since a difference of losses is small beside their noise."""


def orders(frames: Sequence[int]) -> list[tuple[int, ...]]:
    """The true order, then two wrong ones: there and back again is its own reverse."""
    half = len(frames) // 2
    return [tuple(frames), tuple(frames[::-1]), (*frames[half:], *frames[:half])]


def order_contrasts(tuned: Tuned, samples: NoiseDraw) -> list[float]:
    """The contrast of each clip in `samples`."""
    clips = [
        replace(clip, windows=(replace(window, indices=order),))
        for clip in samples.clips
        for window in [clip.middle_window]
        for order in orders(window.indices)
    ]
    reordered = _SameNoise(
        clips, samples.examples, samples.micro_batch_size, samples.from_image, draw=samples.draw
    )
    losses = np.reshape(tuned.clip_losses(reordered).flow, (len(samples.clips), -1))
    return (losses[:, 0] - losses[:, 1:].mean(axis=1)).tolist()


class _SameNoise(NoiseDraw):
    """Every order of one file's frames meets the same noise, which then cancels."""

    @property
    def levels(self) -> list[float]:
        return [self._level_of(self.expert, (index + 0.5) / LEVELS) for index in range(LEVELS)]

    def _noise(self, clip: Clip, index: int) -> np.random.Generator:
        return rng(int(clip.digest, 16), "order", self.draw * LEVELS + index)
