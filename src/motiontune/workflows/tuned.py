"""A model with a run, a LoRA file or nothing on it. Many can share one loaded pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from motiontune.backbone.checkpoint import SamplingDefaults
from motiontune.backbone.lora import with_lora
from motiontune.backbone.pipeline import Pipeline
from motiontune.data.batches import FixedSamples
from motiontune.devices import within_memory
from motiontune.tracks.adapter import Adapter, read_adapter
from motiontune.tracks.probes import clip_losses
from motiontune.training.run import find_weights
from motiontune.video import Video


@dataclass(frozen=True)
class Tuned:
    pipeline: Pipeline
    adapter: Adapter | None = None
    fps: float | None = None
    """The rate that a run learned. Otherwise videos play at the model's."""

    @classmethod
    def open(cls, pipeline: Pipeline, source: str | Path | None) -> Self:
        """`source` is a run, one of its checkpoints, a LoRA file, or None for the base model."""
        if source is None:
            return cls(pipeline)
        weights, run = find_weights(source)
        adapter = read_adapter(weights, pipeline.checkpoint.dimensions).to(pipeline.device)
        return cls(pipeline, adapter, run.record.fps if run else None)

    def generate(
        self,
        texts: Sequence[Tensor],
        negative: Tensor,
        seeds: Sequence[int],
        sampling: SamplingDefaults,
        images: NDArray[np.uint8] | None = None,
    ) -> list[Video]:
        """A video for each seed and text state, from `Pipeline.encode_texts` or `Examples.text`."""
        lora, tap = (self.adapter.lora, self.adapter.tap) if self.adapter else (None, None)
        with within_memory("Use a smaller --size or fewer --frames."):
            with with_lora(self.pipeline.transformer, lora):
                clips = self.pipeline.generate(texts, negative, seeds, sampling, images, tap)
            return [Video(frames, self.fps or sampling.fps) for frames in clips]

    def clip_losses(self, samples: FixedSamples) -> list[float]:
        """Each clip's flow loss, at noise that is the same for every model."""
        return clip_losses(self.pipeline.transformer, self.adapter, samples)
