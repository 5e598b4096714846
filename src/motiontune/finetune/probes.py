"""Measuring an adapter on given clips, at noise that is the same for every run and seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from motiontune.backbone.lora.layers import with_lora
from motiontune.backbone.wan.forward import Transformer
from motiontune.data.batches import FixedSamples
from motiontune.devices import InFloat32
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import predict

TRACK_LEVEL = 0.3
"""The σ at which the head is measured."""
MOVING_PIXELS = 1.0
"""A token counts as moving if its label is longer than this, from one latent frame to the next."""


@torch.no_grad()
def clip_losses(model: Transformer, adapter: Adapter | None, samples: FixedSamples) -> list[float]:
    """L_flow of each clip, averaged over the fixed noise levels. None measures the base model."""
    totals = torch.zeros(len(samples.clips))  # on the host, since a GPU would add in any order
    with with_lora(model, adapter.lora if adapter else None):
        for clips, batch in samples.batches(samples.levels):
            losses = predict(model, batch, adapter.tap if adapter else None)[1]
            totals.index_add_(0, torch.tensor(clips), losses.cpu())
    return (totals / len(samples.levels)).tolist()


@torch.no_grad()
def head_errors(
    model: Transformer, adapter: Adapter, samples: FixedSamples, token_width: int
) -> Sequence[float]:
    """The mean ‖d̂ − d‖ on moving tokens in pixels, and that of d̂ = 0. Empty if none moves."""
    assert adapter.head is not None
    errors = []
    with with_lora(model, adapter.lora):
        for _, batch in samples.batches([TRACK_LEVEL]):
            tapped = predict(model, batch, adapter.tap)[0].tapped
            assert tapped is not None
            target = batch.labels["displacement"]
            pairs = torch.stack([adapter.head(tapped[:, :-1])[0] - target, target], dim=-2)
            lengths = pairs.norm(dim=-1) * token_width
            moving = (lengths[..., 1] > MOVING_PIXELS) & batch.labels["valid"][:, None, None, None]
            errors.append(lengths[moving])
    found = torch.cat(errors)
    return found.mean(dim=0).tolist() if len(found) else []


@dataclass
class FeedbackShare:
    """‖v_adapter − v_LoRA‖ / ‖v_adapter − v_base‖: what a plain LoRA export would leave out.

    It is measured in fp32: in bf16, rounding alone would put the slightest feedback near 10%.
    Those passes are slow, so v_base, which training never changes, is kept from the first time.
    """

    adapter: Adapter
    samples: FixedSamples
    _base: dict[int, Tensor] = field(default_factory=dict)

    @torch.no_grad()
    def measure(self, model: Transformer) -> float:
        adapter, lost, effect = self.adapter, 0.0, 0.0
        for number, (_, batch) in enumerate(self.samples.batches(self.samples.levels)):
            if number not in self._base:
                with with_lora(model, None), InFloat32():
                    self._base[number] = predict(model, batch, None)[0].velocity.cpu()
            with with_lora(model, adapter.lora), InFloat32():
                plain = predict(model, batch, None)[0].velocity
                whole = predict(model, batch, adapter.tap)[0].velocity
            lost += (whole - plain).square().sum().item()
            effect += (whole - self._base[number].to(whole.device)).square().sum().item()
        return (lost / effect) ** 0.5 if effect else 0.0
