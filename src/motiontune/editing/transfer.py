"""The conditional sampler, from pixels to pixels. It reads no target, and optimises nothing."""

from collections.abc import Sequence

import torch
from torch import Tensor

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.sampler import Steering, seeded_noise
from motiontune.backbone.wan.autoencoder import encode
from motiontune.editing.adapter import source_context
from motiontune.editing.source_model import Scenes, SourceModel
from motiontune.progress import bar
from motiontune.video.display import Pixels


def encode_scenes(
    pipeline: Pipeline, sources: Pixels, instructions: Sequence[Tensor], *, frozen: bool
) -> Scenes:
    """From `(B, T, H, W, 3)`. The `frozen` model reads no context, so none is made for it."""
    vae, patch = pipeline.vae, pipeline.pretrained.geometry.patch
    context = None if frozen else torch.stack([source_context(vae, s, patch) for s in sources])
    return Scenes(encode(vae, sources), context, instructions)


def transfer(
    model: SourceModel, scenes: Scenes, seeds: Sequence[int], steering: Steering | None
) -> Pixels:
    """The edits, `(B, T, H, W, 3)`. Without `steering`, the frozen model edits alone."""
    noise = seeded_noise(scenes.sources.shape[1:], seeds).to(scenes.sources)
    with bar("Editing", model.steps) as progress:
        latents = model.sample(noise, scenes, steering, on_step=progress.advance)
    return model.pipeline.decode(latents)
