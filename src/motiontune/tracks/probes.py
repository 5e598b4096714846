"""Measuring the head and the feedback, at noise that is the same for every run and seed."""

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
from motiontune.finetune.tuned import Tuned

TRACK_LEVEL = 0.3
"""The σ at which the head is measured."""
MOVING_PIXELS = 1.0
"""A token counts as moving if its label is longer than this, from one latent frame to the next."""


def heldout_track_errors(tuned: Tuned, samples: FixedSamples) -> dict[str, float]:
    """`head_errors` under their names in the log. Without a head there are none."""
    pretrained = tuned.pipeline.pretrained
    expert = pretrained.expert_at(TRACK_LEVEL)
    adapter = tuned.each[expert]
    if "head" not in adapter.modules:
        return {}
    model = tuned.pipeline.load_transformer(expert)
    errors = head_errors(model, adapter, samples, pretrained.geometry.token_width)
    return dict(zip(("heldout_track_error", "heldout_track_zero"), errors, strict=False))


@torch.no_grad()
def head_errors(
    model: Transformer, adapter: Adapter, samples: FixedSamples, token_width: int
) -> Sequence[float]:
    """The mean ‖d̂ − d‖ on moving tokens in pixels, and that of d̂ = 0. Empty if none moves."""
    head, errors = adapter.modules["head"], []
    with with_lora(model, adapter.lora):
        for _, batch in samples.batches([TRACK_LEVEL]):
            tapped = predict(model, batch, adapter.tap)[0].tapped
            assert tapped is not None
            target = batch.labels["displacement"]
            pairs = torch.stack([head(tapped[:, :-1])[0] - target, target], dim=-2)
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
