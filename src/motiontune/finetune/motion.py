"""The loss of the preset `motion`, which is ours. It adds no parameters, so it exports exactly.

    ṽ = v* + (1 − m) d̄        d̄ = Σ_k (1 − m_k) (v₀ − v*)_k / Σ_k (1 − m_k)
    L = mean ‖v_θ − ṽ‖²

v* = ε − z is the clip's own velocity, and v₀ is the frozen model's on the same input. The mask m is
1 where something moves, and 0 elsewhere. d̄ is the error that the frozen model makes in a cell over
all the latent frames k in which that cell is still. It is an error about the look, and the target
keeps it. So the LoRA learns what changes, and gains nothing by learning the room.

A preserving sample has another caption than its clip's, and ṽ = v₀. It holds the LoRA to the frozen
model on other prompts. Where the camera moves on purpose, everything moves, and m = 1.

Latents are `(B, C, F, H, W)`, and m is `(B, 1, F, H, W)`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from motiontune.backbone.lora.layers import Lora, with_lora
from motiontune.backbone.wan.forward import Transformer
from motiontune.data.batches import Batch
from motiontune.finetune.objective import ClipLosses, Term, TrainingPass, predict
from motiontune.flow import target_velocity, velocity_error


@dataclass(frozen=True)
class MotionTerm(Term):
    """L takes the place of L_flow as the primary loss."""

    start: Lora | None = None
    """A warm start. It counts as part of the frozen model, so what it has learned is kept."""

    def prepare(self, model: Transformer, batch: Batch) -> dict[str, Tensor]:
        with with_lora(model, self.start):
            frozen = predict(model, batch, tap=None)[0].velocity.float()
        camera_moves, preserving = (
            batch.labels[name].view(-1, 1, 1, 1, 1) for name in ("camera_moves", "preserving")
        )
        moving = batch.labels["moving"][:, None].masked_fill(camera_moves, 1)
        target = motion_target(target_velocity(batch.latents, batch.noise), frozen, moving)
        return {"target": torch.where(preserving, frozen, target)}

    def apply(self, losses: ClipLosses, trained: TrainingPass, prepared: dict[str, Tensor]) -> None:
        velocity, sigma = trained.prediction.velocity, trained.batch.sigma
        losses.primary = velocity_error(velocity, prepared["target"], sigma)
        losses.logs["masked_loss"] = losses.primary.mean()


def motion_target(own: Tensor, frozen: Tensor, moving: Tensor) -> Tensor:
    """ṽ, from v*, v₀ and m.

    The first latent frame has its own d̄. A VAE encodes it as a picture and the others as video, so
    the look differs between them, and a mean over both would leave that difference to be learned.
    """
    error, still = frozen - own, 1 - moving
    weights = still[:, :, 1:]
    mean = (weights * error[:, :, 1:]).sum(2, keepdim=True) / weights.sum(2, True).clamp(min=1e-6)
    return own + still * torch.cat([error[:, :, :1], mean.expand_as(error[:, :, 1:])], dim=2)
