"""Numbered samples, each a clip's window with its own noise and σ, gathered into micro-batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from motiontune.data.clips import Clip
from motiontune.data.examples import Examples
from motiontune.data.windows import Window
from motiontune.flow import frame_levels, shift_level
from motiontune.randomness import rng
from motiontune.storage import digest

_FIXED_QUANTILES = (0.125, 0.375, 0.625, 0.875)


@dataclass(frozen=True)
class Batch:
    """Samples of one shape, on the device."""

    names: list[str]
    latents: Tensor
    """`(B, C, F, H, W)`"""
    noise: Tensor
    sigma: Tensor
    """`(B, F)`: 0 on the given first frame of an image-to-video sample."""
    texts: list[Tensor]
    labels: dict[str, Tensor]
    """The labeller's arrays, stacked."""


@dataclass(frozen=True)
class Sample:
    clip: Clip
    window: Window
    sigma: float
    from_image: bool
    noise: np.random.Generator


@dataclass(frozen=True)
class _Samples:
    clips: Sequence[Clip]
    examples: Examples
    micro_batch_size: int

    @cached_property
    def _shift(self) -> float:
        return self.examples.pipeline.checkpoint.shift

    def _level(self, quantile: float) -> float:
        return shift_level(torch.tensor(quantile), self._shift).item()

    def _gather(self, samples: Sequence[Sample]) -> Iterator[tuple[list[int], Batch]]:
        """Micro-batches, with the places of their samples. No shape is too rare to get one."""
        by_shape = defaultdict(list)
        for place, sample in enumerate(samples):
            by_shape[sample.window.frames, sample.window.size].append(place)
        for places in by_shape.values():
            for start in range(0, len(places), self.micro_batch_size):
                chosen = places[start : start + self.micro_batch_size]
                yield chosen, self._load([samples[place] for place in chosen])

    def _load(self, samples: Sequence[Sample]) -> Batch:
        examples, device = self.examples, self.examples.pipeline.device
        latents = torch.stack([examples.latents(sample.window) for sample in samples])
        noise = [sample.noise.standard_normal(latents.shape[1:], np.float32) for sample in samples]
        sigma = frame_levels(
            torch.tensor([[sample.sigma] for sample in samples]),
            latents.shape[2],
            torch.tensor([sample.from_image and sample.window.frames > 1 for sample in samples]),
        )
        labels = [examples.labels(sample.window) for sample in samples]

        def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(arrays)).to(device)

        return Batch(
            names=[sample.clip.name for sample in samples],
            latents=latents.to(device),
            noise=stacked(noise),
            sigma=sigma.to(device),
            texts=[examples.text(sample.clip.caption) for sample in samples],
            labels={name: stacked([each[name] for each in labels]) for name in labels[0]},
        )


@dataclass(frozen=True)
class TrainingSamples(_Samples):
    """An endless stream, in which a sample depends on the seed and its own number alone."""

    seed: int = 0
    image_share: float = 0.0
    equal_domains: bool = False

    def batches(self, numbers: range) -> Iterator[Batch]:
        return (batch for _, batch in self._gather([self.draw(number) for number in numbers]))

    def draw(self, number: int) -> Sample:
        """Groups take turns, and each goes through all of its clips before it repeats one."""
        turn, which = divmod(number, len(self._groups))
        group = self._groups[which]
        epoch, place = divmod(turn, len(group))
        clip = group[_shuffled(self.seed, which, epoch, len(group))[place]]
        return Sample(
            clip=clip,
            window=clip.windows[rng(self.seed, "window", number).integers(len(clip.windows))],
            sigma=self._level(1 - rng(self.seed, "level", number).random()),
            from_image=rng(self.seed, "image", number).random() < self.image_share,
            noise=rng(self.seed, "noise", number),
        )

    @cached_property
    def _groups(self) -> list[list[Clip]]:
        groups = defaultdict(list)
        for clip in self.clips:
            groups[clip.domain if self.equal_domains else ""].append(clip)
        return list(groups.values())


@dataclass(frozen=True)
class FixedSamples(_Samples):
    """Each clip's middle window, under noise that depends on its pixels alone."""

    from_image: bool = False

    @property
    def levels(self) -> list[float]:
        """Values of σ that stand for equal shares of training."""
        return [self._level(quantile) for quantile in _FIXED_QUANTILES]

    def batches(self, levels: Sequence[float]) -> Iterator[tuple[list[int], Batch]]:
        """Every clip at every level. Each batch comes with its samples' places in `clips`."""
        samples = [
            Sample(clip, clip.middle_window, sigma, self.from_image, self._noise(clip, index))
            for clip in self.clips
            for index, sigma in enumerate(levels)
        ]
        for places, batch in self._gather(samples):
            yield [place // len(levels) for place in places], batch

    def _noise(self, clip: Clip, index: int) -> np.random.Generator:
        return rng(int(digest(clip.middle_window.key), 16), "fixed", index)


@lru_cache(maxsize=256)
def _shuffled(seed: int, group: int, epoch: int, count: int) -> np.ndarray:
    return rng(seed, f"order of group {group}", epoch).permutation(count)
