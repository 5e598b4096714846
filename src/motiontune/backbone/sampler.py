"""The one sampler, on diffusers' UniPC scheduler and equal to its Wan pipelines."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from motiontune.backbone.guidance import classifier_free, projected
from motiontune.backbone.runtime.compiling import compiled, worth_compiling
from motiontune.backbone.wan.forward import Additions, Tap, Text, Transformer, forward, read_text
from motiontune.backbone.wan.image_channels import beside
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.flow import TIMESTEPS, frame_levels


class Steering(NamedTuple):
    """Additions that act early in sampling only."""

    additions: Sequence[Additions]
    gate: float
    """Steps that start below this σ run without them."""


class Handover(NamedTuple):
    """The low-noise expert, which takes the steps below `boundary` under the same scheduler."""

    boundary: float
    model: Callable[[], Transformer]
    """Called once the high-noise expert is done with the device."""
    guidance: float
    tap: Tap | None


def noise_levels(scheduler: Any, steps: int) -> list[float]:
    """The σ at which each sampling step starts."""
    scheduler.set_timesteps(steps)
    return scheduler.sigmas[:-1].tolist()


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
    projected_guidance: bool = False,
    first_frames: Tensor | None = None,
    image_channels: Tensor | None = None,
    sources: Sequence[Tensor] = (),
    tap: Tap | None = None,
    steering: Steering | None = None,
    handover: Handover | None = None,
    span: slice = slice(None),
    videos: int = 1,
    on_step: Callable[[], None] = lambda: None,
) -> Tensor:
    """Clean latents from `noise`, `(B, C, F, H, W)`.

    Args:
        prompts: Text states for each sample; `negative` is those of the one negative prompt.
        first_frames: `(B, C, 1, H, W)`, the clean first latent frames of image-to-video.
        image_channels: The first frames, for a model that takes them beside its latents.
        span: The steps to take. It starts from `noise` as the latents at its first step's level.
        videos: How many the whole job samples, which decides whether it is compiled.
    """
    levels, timesteps = noise_levels(scheduler, steps)[span], scheduler.timesteps[span]
    high_steps = int((timesteps >= handover.boundary * TIMESTEPS).sum()) if handover else None
    scheduler.set_begin_index(span.start or 0)

    def read_prompts() -> Text:
        return read_text(model, [*prompts, *[negative] * (len(prompts) if guidance > 1 else 0)])

    def with_image(latents: Tensor) -> Tensor:
        return latents if first_frames is None else torch.cat([first_frames, latents[:, :, 1:]], 2)

    passes = videos * steps * (2 if guidance > 1 else 1)
    cells = sum(stream[0, 0].numel() for stream in (noise, *sources))
    tokens = passes * cells / math.prod(model.config.patch_size)
    fast = worth_compiling(Dimensions.of(model.config), noise.device, tokens)

    latents, text = noise, read_prompts()
    everyone = torch.ones(len(noise), dtype=torch.bool, device=noise.device)
    for step, (timestep, level) in enumerate(zip(timesteps.to(noise.device), levels, strict=True)):
        if handover and step == high_steps:
            model, guidance, tap = handover.model(), handover.guidance, handover.tap
            text = read_prompts()
        sigma = (timestep / TIMESTEPS).expand(len(noise), 1)
        if first_frames is not None:
            sigma = frame_levels(sigma, noise.shape[2], everyone)
        added = steering.additions if steering and level >= steering.gate else ()
        given = beside(with_image(latents), image_channels)
        with compiled(fast):
            velocity = forward(
                model, given, sigma, text, sources=sources, tap=tap, additions=added
            ).velocity
        if guidance > 1:
            prompted, unprompted = velocity.chunk(2)
            velocity = (
                projected(prompted, unprompted, guidance, latents, level)
                if projected_guidance
                else classifier_free(prompted, unprompted, guidance)
            )
        latents = scheduler.step(velocity, timestep, latents, return_dict=False)[0]
        on_step()
    return with_image(latents)
