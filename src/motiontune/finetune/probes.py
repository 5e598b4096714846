"""Measuring an adapter on given clips, at noise that is the same for every run and seed."""

import torch

from motiontune.backbone.lora.layers import with_lora
from motiontune.backbone.wan.forward import Transformer
from motiontune.data.batches import FixedSamples
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import predict


@torch.no_grad()
def clip_losses(model: Transformer, adapter: Adapter, samples: FixedSamples) -> list[float]:
    """L_flow of each clip, averaged over the fixed noise levels."""
    totals = torch.zeros(len(samples.clips))  # on the host, since a GPU would add in any order
    with with_lora(model, adapter.lora):
        for clips, batch in samples.batches(samples.levels):
            losses = predict(model, batch, adapter.tap)[1]
            totals.index_add_(0, torch.tensor(clips), losses.cpu())
    return (totals / len(samples.levels)).tolist()
