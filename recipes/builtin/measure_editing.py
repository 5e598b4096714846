"""What the frozen built-in transformer does with an edit, and whether an early change survives.

The injection test starts the sampler from the true target, noised to σ. No adapter that stops
at that σ can be expected to do better.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tyro
from diffusers import UniPCMultistepScheduler

from motiontune.backbone.autoencoder import decode, encode
from motiontune.backbone.checkpoint import open_checkpoint
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.sampler import sample, seeded_noise
from motiontune.flow import add_noise
from motiontune.simulator.clips import draw_pair
from motiontune.simulator.measures import read_block


def starting_at(sigma: float, config: Any) -> UniPCMultistepScheduler:
    """The model's scheduler, with its steps spread evenly from `sigma` down."""
    scheduler = UniPCMultistepScheduler.from_config(config, flow_shift=1.0)
    set_timesteps: Callable[..., None] = scheduler.set_timesteps
    scheduler.set_timesteps = lambda steps, device: set_timesteps(
        sigmas=np.linspace(sigma, 0, steps, endpoint=False), device=device
    )
    return scheduler


def main(model: str = "builtin", count: int = 64, seed: int = 2002) -> None:
    """Print, for each starting σ, how many edits follow the target and how many the source."""
    pipeline = Pipeline(open_checkpoint(model), torch.device("cpu"))
    pairs = [draw_pair(seed, index) for index in range(count)]
    sources = encode(pipeline.vae, np.stack([pair.source.frames for pair in pairs]))
    targets = encode(pipeline.vae, np.stack([pair.target.frames for pair in pairs]))
    negative, *texts = pipeline.encode_texts(["", *(pair.instruction for pair in pairs)])
    noise = seeded_noise(targets.shape[1:], range(count))
    for sigma in 0.999, 0.95, 0.8, 0.7, 0.6:
        latents = sample(
            pipeline.transformer,
            starting_at(sigma, pipeline.scheduler.config),
            add_noise(targets, noise, torch.full((count, 1), sigma)),
            texts,
            negative,
            steps=pipeline.checkpoint.defaults.steps,
            guidance=1,
            sources=[sources],
        )
        read = list(zip(pairs, map(read_block, decode(pipeline.vae, latents)), strict=True))
        counts = {
            "target_motion": sum(seen.motion == pair.target.motion for pair, seen in read),
            "source_motion": sum(seen.motion == pair.source.motion for pair, seen in read),
            "source_colour": sum(seen.colour == p.source.appearance.colour for p, seen in read),
        }
        print(json.dumps({"sigma": sigma, "pairs": count, **counts}), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
