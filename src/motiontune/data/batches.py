"""Numbered samples, each a clip's window with its own noise and σ, gathered into micro-batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.clips import Clip
from motiontune.data.examples import Examples
from motiontune.data.windows import Window
from motiontune.files.cache import Arrays
from motiontune.files.storage import digest
from motiontune.flow import add_noise, frame_levels, shift_level
from motiontune.randomness import in_epochs, rng

_FIXED_QUANTILES = (0.125, 0.375, 0.625, 0.875)
_PRESERVING_PERIOD = 4


@dataclass(frozen=True)
class Batch:
    """Samples of one shape and one expert, on the device."""

    names: list[str]
    latents: Tensor
    """`(B, C, F, H, W)`"""
    noise: Tensor
    sigma: Tensor
    """`(B, F)`: 0 on the given first frame of an image-to-video sample."""
    conditions: Conditions
    labels: dict[str, Tensor]
    """The labellers' arrays, stacked, and two of shape `(B,)` that every batch has: whether the
    `camera_moves` on purpose, and whether the sample is `preserving` another caption."""
    expert: int = 0
    host_labels: dict[str, Tensor] = field(default_factory=dict)
    """`labels` on the CPU, where a branch on them need not wait for the device."""

    def noised(self) -> Tensor:
        """z_σ"""
        return add_noise(self.latents, self.noise, self.sigma)


@dataclass(frozen=True)
class Sample:
    clip: Clip
    window: Window
    sigma: float
    from_image: bool
    noise: np.random.Generator
    preserved: str | None = None
    """The caption that takes the place of the clip's, if this is a preserving sample."""

    @property
    def caption(self) -> str:
        return self.preserved or self.clip.caption

    @property
    def labels(self) -> Arrays:
        facts = {"camera_moves": self.window.camera_moves, "preserving": bool(self.preserved)}
        return {name: np.array(fact) for name, fact in facts.items()}


@dataclass(frozen=True)
class _Samples:
    clips: Sequence[Clip]
    examples: Examples
    micro_batch_size: int

    @property
    def _pretrained(self) -> Pretrained:
        return self.examples.pipeline.pretrained

    @cached_property
    def _shift(self) -> float:
        return self._pretrained.shift

    def _level_of(self, expert: int, quantile: float) -> float:
        """σ at that quantile of the shifted levels that the expert serves."""
        own = self._pretrained.experts[expert]
        low, high = (shift_level(s, 1 / self._shift) for s in (own.lowest, own.highest))
        return shift_level(torch.tensor(low + quantile * (high - low)), self._shift).item()

    def _gather(self, samples: Sequence[Sample]) -> Iterator[tuple[list[int], Batch]]:
        """Micro-batches, with the places of their samples. No shape is too rare to get one."""
        alike = defaultdict(list)
        for place, sample in enumerate(samples):
            expert = self._pretrained.expert_at(sample.sigma)
            alike[expert, sample.window.frames, sample.window.size].append(place)
        for (expert, *_), places in alike.items():
            for start in range(0, len(places), self.micro_batch_size):
                chosen = places[start : start + self.micro_batch_size]
                yield chosen, self._load([samples[place] for place in chosen], expert)

    def _load(self, samples: Sequence[Sample], expert: int) -> Batch:
        examples, send = self.examples, partial(_send, device=self.examples.pipeline.device)
        latents = torch.stack([examples.latents(sample.window) for sample in samples])
        noise = [sample.noise.standard_normal(latents.shape[1:], np.float32) for sample in samples]
        channels, clean_first = None, [s.from_image and s.window.frames > 1 for s in samples]
        if self._pretrained.needs_image:
            channels = send(torch.stack([examples.image_channels(s.window) for s in samples]))
            clean_first = [False] * len(samples)
        sigma = frame_levels(
            torch.tensor([[sample.sigma] for sample in samples]),
            latents.shape[2],
            torch.tensor(clean_first),
        )
        texts = [send(examples.caption(sample.caption)) for sample in samples]
        labels = [s.labels | examples.labels(s.window) for s in samples]
        stacked = {
            name: torch.from_numpy(np.stack([each[name] for each in labels])) for name in labels[0]
        }
        return Batch(
            names=[sample.clip.name for sample in samples],
            latents=send(latents),
            noise=send(torch.from_numpy(np.stack(noise))),
            sigma=send(sigma),
            conditions=Conditions(texts, image_channels=channels),
            labels={name: send(label) for name, label in stacked.items()},
            expert=expert,
            host_labels=stacked,
        )


@dataclass(frozen=True)
class TrainingSamples(_Samples):
    """An endless stream, in which a sample depends on the seed and its own number alone."""

    seed: int = 0
    image_share: float = 0.0
    equal_domains: bool = False
    batch_size: int = 1
    """How many samples in a row go to one expert."""
    preserved: Sequence[str] = ()
    """Other captions. If there are any, every fourth sample of each expert has one of them."""

    def batches(self, numbers: range) -> Iterator[Batch]:
        return (batch for _, batch in self._gather([self.draw(number) for number in numbers]))

    def draw(self, number: int) -> Sample:
        """Groups take turns, and each goes through all of its clips before it repeats one."""
        expert, own_number = self._expert_and_number(number)
        turn, which = divmod(own_number, len(self._groups))
        if self.preserved:  # The turns shift, or one group might get only preserving samples.
            which = (which + turn // _PRESERVING_PERIOD) % len(self._groups)
        group = self._groups[which]
        clip = group[in_epochs(self.seed, f"order of group {which}", turn, len(group))]
        return Sample(
            clip=clip,
            window=clip.windows[rng(self.seed, "window", number).integers(len(clip.windows))],
            sigma=self._level_of(expert, 1 - rng(self.seed, "level", number).random()),
            from_image=rng(self.seed, "image", number).random() < self.image_share,
            noise=rng(self.seed, "noise", number),
            preserved=self._preserved(own_number),
        )

    def _preserved(self, own_number: int) -> str | None:
        turn, place = divmod(own_number + 1, _PRESERVING_PERIOD)
        if place or not self.preserved:
            return None
        return self.preserved[in_epochs(self.seed, "preserved", turn - 1, len(self.preserved))]

    def _expert_and_number(self, number: int) -> tuple[int, int]:
        """Whose sample this is, and how many that expert has had, so that each sees every clip.

        Turns change half-way through a step. Both experts then learn in each step, and trade
        places on the device only once.
        """
        early = self.batch_size // 2
        turn, place = divmod(number + early, self.batch_size)
        rounds, expert = divmod(turn, len(self._pretrained.experts))
        return expert, rounds * self.batch_size + place - (0 if expert else early)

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
    expert: int = 0
    """Whose noise levels to take."""

    @property
    def levels(self) -> list[float]:
        """Values of σ that stand for equal shares of that expert's training."""
        return [self._level_of(self.expert, quantile) for quantile in _FIXED_QUANTILES]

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
        return rng(int(digest(clip.middle_window.identity), 16), "fixed", index)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory joins the GPU's queue. Any other waits for the queue to empty."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
