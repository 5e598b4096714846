"""The conditional sampler, from pixels to pixels. It reads no target, and optimises nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from motiontune.actions.adapter import source_context
from motiontune.actions.editor import Editor
from motiontune.actions.source_model import Scenes, SourceModel
from motiontune.backbone.autoencoder import encode
from motiontune.backbone.sampler import seeded_noise
from motiontune.perception.readers import Reader
from motiontune.perception.tracks import Frames
from motiontune.progress import bar


@dataclass(frozen=True)
class Demonstrated:
    """Whose action to take, and what reads and injects it."""

    editor: Editor
    reader: Reader
    videos: Sequence[Frames]
    """Of any length and size."""


@torch.no_grad()
def transfer(
    model: SourceModel,
    sources: Frames,
    instructions: Sequence[Tensor],
    seeds: Sequence[int],
    action: Demonstrated | None,
) -> Frames:
    """Edit `sources`, `(B, T, H, W, 3)`. Without an `action`, the frozen model edits alone."""
    pipeline = model.pipeline
    patch = pipeline.checkpoint.geometry.patch
    context = torch.stack([source_context(pipeline.vae, source, patch) for source in sources])
    scenes = Scenes(encode(pipeline.vae, sources), context, instructions)
    steering = None
    if action is not None:
        features = torch.cat([action.reader(video[None]) for video in action.videos])
        steering = action.editor.steering(features, scenes)
    noise = seeded_noise(scenes.sources.shape[1:], seeds).to(pipeline.device)
    with bar("Editing", model.steps) as progress:
        latents = model.sample(noise, scenes, steering, on_step=progress.advance)
    return np.asarray(pipeline.decode(latents))
