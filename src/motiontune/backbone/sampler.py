"""The one sampler, on diffusers' UniPC scheduler and equal to its Wan pipelines."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from motiontune.backbone.forward import Tap, Transformer, forward, read_text
from motiontune.flow import TIMESTEPS, frame_levels


def seeded_noise(shape: Sequence[int], seeds: Sequence[int]) -> Tensor:
    """`(B, *shape)`: for each seed, the noise that diffusers draws from a CPU generator."""
    generators = (torch.Generator("cpu").manual_seed(seed) for seed in seeds)
    return torch.stack([torch.randn(*shape, generator=generator) for generator in generators])


@torch.no_grad()
def sample(
    model: Transformer,
    scheduler: Any,
    noise: Tensor,
    prompts: Sequence[Tensor],
    negative: Tensor,
    *,
    steps: int,
    guidance: float,
    first_frames: Tensor | None = None,
    sources: Sequence[Tensor] = (),
    tap: Tap | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Clean latents from `noise`, `(B, C, F, H, W)`, with v = v_∅ + guidance · (v_c − v_∅).

    Args:
        prompts: Text states for each sample; `negative` is those of the one negative prompt.
        first_frames: `(B, C, 1, H, W)`, the clean first latent frames of image-to-video.
    """
    guided = guidance > 1
    text = read_text(model, [*prompts, *[negative] * (len(prompts) if guided else 0)])
    scheduler.set_timesteps(steps, device=noise.device)
    scheduler.set_begin_index(0)

    def with_image(latents: Tensor) -> Tensor:
        return latents if first_frames is None else torch.cat([first_frames, latents[:, :, 1:]], 2)

    latents = noise
    everyone = torch.ones(len(noise), dtype=torch.bool, device=noise.device)
    for timestep in scheduler.timesteps:
        sigma = (timestep / TIMESTEPS).expand(len(noise), 1)
        if first_frames is not None:
            sigma = frame_levels(sigma, noise.shape[2], everyone)
        velocity = forward(model, with_image(latents), sigma, text, sources=sources, tap=tap)[0]
        if guided:
            prompted, unprompted = velocity.chunk(2)
            velocity = unprompted + guidance * (prompted - unprompted)
        latents = scheduler.step(velocity, timestep, latents, return_dict=False)[0]
        on_step()
    return with_image(latents)
