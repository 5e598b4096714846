"""Measuring an adapter on given clips, at noise that is the same for every run and seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from motiontune.backbone.lora.layers import with_lora
from motiontune.backbone.wan.forward import Transformer
from motiontune.data.batches import Batch, FixedSamples
from motiontune.data.clips import Clip
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import predict
from motiontune.flow import flow_loss, target_velocity


class HeldoutLosses(NamedTuple):
    """Each clip's losses, averaged over the fixed noise levels."""

    flow: list[float]
    motion: list[float]


@dataclass(frozen=True)
class NoiseDraw(FixedSamples):
    """The same clips under one of many draws of noise. Draw 0 is the one that training logs."""

    draw: int = 0

    def _noise(self, clip: Clip, index: int) -> np.random.Generator:
        return super()._noise(clip, self.draw * len(self.levels) + index)


@torch.no_grad()
def clip_losses(model: Transformer, adapter: Adapter, samples: FixedSamples) -> HeldoutLosses:
    """L_flow and L_motion of each clip, from the same passes."""
    totals = torch.zeros(2, len(samples.clips))  # on the host, since a GPU would add in any order
    with with_lora(model, adapter.lora):
        for clips, batch in samples.batches(samples.levels):
            prediction, flow = predict(model, batch, adapter.tap)
            losses = torch.stack([flow, motion_loss(prediction.velocity, batch)])
            totals.index_add_(1, torch.tensor(clips), losses.cpu())
    return HeldoutLosses(*(totals / len(samples.levels)).tolist())


def motion_loss(velocity: Tensor, batch: Batch) -> Tensor:
    """L_motion = mean ‖e − ē‖² for each sample, `(B,)`, with e = v − (ε − z).

    ē is the mean of e over the noisy frames, for each channel and cell. An error in the look of a
    scene is the same in every frame, so it is part of ē and does not count.
    """
    error = velocity.float() - target_velocity(batch.latents, batch.noise)
    noisy = (batch.sigma > 0)[:, None, :, None, None]
    mean = (error * noisy).sum(dim=2, keepdim=True) / noisy.sum(dim=2, keepdim=True)
    return flow_loss(velocity.float() - mean, batch.latents, batch.noise, batch.sigma)
