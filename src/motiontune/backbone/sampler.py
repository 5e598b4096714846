"""The one sampler. It solves dz/dσ = v(z, σ) with a scheduler from diffusers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class NoiseLevel(NamedTuple):
    """Where a sampling step starts."""

    sigma: float
    timestep: Tensor
    """What the model is told: 1000 σ, which UniPC rounds down to a whole number."""


@torch.no_grad()
def sample(
    velocity: Callable[[Tensor, NoiseLevel], Tensor],
    scheduler: Any,
    latents: Tensor,
    steps: int,
    span: slice = slice(None),
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Take `latents` `(B, C, F, H, W)` from noise to a clean video, as diffusers' pipelines do.

    With a `span`, only those steps are taken, and `latents` must be at the level of its first.
    """
    levels = noise_levels(scheduler, steps)[span]
    scheduler.set_begin_index(span.start or 0)
    for level in levels:
        latents = scheduler.step(velocity(latents, level), level.timestep, latents).prev_sample
        on_step()
    return latents


def noise_levels(scheduler: Any, steps: int) -> list[NoiseLevel]:
    """Reset the scheduler to `steps` steps, and return the level of each."""
    scheduler.set_timesteps(steps)
    return list(map(NoiseLevel, scheduler.sigmas[:-1].tolist(), scheduler.timesteps))


def seeded_noise(shape: Sequence[int], seeds: Sequence[int]) -> Tensor:
    """`(B, *shape)`: for each seed, the noise that diffusers draws from a CPU generator."""
    generators = (torch.Generator("cpu").manual_seed(seed) for seed in seeds)
    return torch.stack([torch.randn(*shape, generator=generator) for generator in generators])
