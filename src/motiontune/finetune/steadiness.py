"""The loss of the preset `steady`, which is ours. It needs no labels, and adds no parameters.

    ṽ = v* + w (v* − v_apart)        e = v_θ − ṽ
    L = mean e² + λ mean log(1 + mean_channels (e_{k+1} − e_k)² / δ)

`v_apart` is the model's velocity for each latent frame on its own, and gets no gradient. So ṽ
overstates what a frame learns from the others, as guidance would, but at no cost when sampling.
The second term is the error in what changes from one latent frame k to the next. Its logarithm
gives a faint texture as much say as a bold object.

Latents are `(B, C, F, H, W)`, and σ is `(B, F)`. A given first frame has no error.
"""

from dataclasses import replace

from torch import Tensor

from motiontune.backbone.wan.forward import Transformer
from motiontune.data.batches import Batch
from motiontune.finetune.objective import ClipLosses, Term, TrainingPass
from motiontune.flow import target_velocity

CONTRAST = 0.3
"""w"""
CHANGE_WEIGHT = 3.0
"""λ"""
CHANGE_FLOOR = 0.01
"""δ: below about this squared error, the logarithm is a plain square."""


class SteadyTerm(Term):
    """L takes the place of L_flow as the primary loss."""

    def prepare(self, model: Transformer, batch: Batch) -> dict[str, Tensor]:
        return {"apart": velocity_apart(model, batch)}

    def apply(self, losses: ClipLosses, trained: TrainingPass, prepared: dict[str, Tensor]) -> None:
        batch, velocity = trained.batch, trained.prediction.velocity
        target = target_velocity(batch.latents, batch.noise)
        losses.primary = steady_loss(velocity, target, prepared["apart"], batch.sigma)
        losses.logs["steady_loss"] = losses.primary.mean()


def velocity_apart(model: Transformer, batch: Batch) -> Tensor:
    """v_θ of each latent frame, as if it were a video of its own."""

    def stills(latents: Tensor) -> Tensor:
        return latents.movedim(2, 1).flatten(0, 1)[:, :, None]

    frames, channels = batch.latents.shape[2], batch.conditions.image_channels
    conditions = replace(
        batch.conditions,
        texts=[text for text in batch.conditions.texts for _ in range(frames)],
        image_channels=None if channels is None else stills(channels),
    )
    velocity = conditions.predict(
        model, stills(batch.noised()), batch.sigma.reshape(-1, 1)
    ).velocity
    return velocity[:, :, 0].unflatten(0, (-1, frames)).movedim(1, 2)


def steady_loss(velocity: Tensor, target: Tensor, apart: Tensor, sigma: Tensor) -> Tensor:
    """L for each clip, `(B,)`, with `target` as v*. A single frame has no change."""
    noisy = sigma > 0
    overstated = target + CONTRAST * (target - apart.float())
    error = (velocity.float() - overstated) * noisy[:, None, :, None, None]
    flow = error.square().mean(dim=(1, 3, 4)).sum(dim=1) / noisy.sum(dim=1).clamp(min=1)
    changes = (error.diff(dim=2).square().mean(dim=1) / CHANGE_FLOOR).log1p().flatten(1)
    return flow + CHANGE_WEIGHT * changes.sum(dim=1) / max(changes.shape[1], 1)
