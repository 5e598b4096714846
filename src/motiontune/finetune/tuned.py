"""A model with a run, a LoRA file or nothing on it. Many can share one loaded pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from motiontune.backbone.lora.layers import Lora, with_lora
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.data.batches import FixedSamples
from motiontune.devices import within_memory
from motiontune.finetune.adapters import Adapter, Adapters, ModuleKinds, read_adapters
from motiontune.finetune.probes import HeldoutLosses, clip_losses
from motiontune.training.runs.folder import find_weights, learned_fps
from motiontune.video import Video


@dataclass(frozen=True)
class Tuned:
    pipeline: Pipeline
    adapters: Adapters | None = None
    fps: float | None = None
    """The rate that a run or its export learned. Otherwise videos play at the model's."""

    @classmethod
    def open(
        cls,
        pipeline: Pipeline,
        source: str | Path | None,
        kinds: ModuleKinds,
        strength: float = 1.0,
    ) -> Self:
        """`source` is a run, one of its checkpoints, a LoRA file, or None for the base model."""
        if source is None:
            return cls(pipeline)
        weights, run = find_weights(source)
        pretrained = pipeline.pretrained
        adapters = read_adapters(weights, pretrained.dimensions, len(pretrained.experts), kinds)
        for adapter in adapters.each:
            adapter.scale(strength)
        return cls(pipeline, adapters.to(pipeline.device), learned_fps(weights, run))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within this context each expert runs with its own LoRA, on the device or off it."""
        with ExitStack() as stack:
            for model, adapter in zip(self.pipeline.load_experts().models, self.each, strict=True):
                stack.enter_context(with_lora(model, adapter.lora))
            yield

    def generate(
        self,
        texts: Sequence[Tensor],
        negative: Tensor,
        seeds: Sequence[int],
        sampling: SamplingDefaults,
        images: NDArray[np.uint8] | None = None,
    ) -> list[Video]:
        """A video for each seed and text state, from `Pipeline.encode_texts` or `Examples.text`."""
        taps = [adapter.tap for adapter in self.each]
        with within_memory("Use a smaller --size or fewer --frames."):
            with self.applied():
                clips = self.pipeline.generate(texts, negative, seeds, sampling, images, *taps)
            return [Video(frames, self.fps or sampling.fps) for frames in clips]

    def clip_losses(self, samples: FixedSamples) -> HeldoutLosses:
        """Each clip's flow loss and motion loss, at noise that is the same for every model."""
        losses = [
            clip_losses(
                self.pipeline.load_transformer(index), adapter, replace(samples, expert=index)
            )
            for index, adapter in enumerate(self.each)
        ]
        return HeldoutLosses(*np.mean(losses, axis=0).tolist())

    @property
    def each(self) -> Sequence[Adapter]:
        """The adapter of each expert. Those of the base model are empty."""
        if self.adapters:
            return self.adapters.each
        return [Adapter(Lora({}))] * len(self.pipeline.pretrained.experts)
