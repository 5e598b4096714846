"""The frozen model as an editor: a source video and an instruction in, latents out."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.sampler import Steering, noise_levels, sample
from motiontune.backbone.wan.forward import forward, read_text
from motiontune.tape import Tape


@dataclass(frozen=True)
class Scenes:
    """What is to be edited, on the device."""

    sources: Tensor
    """Clean latents, `(B, C, F, H, W)`."""
    context: Tensor | None
    """b, `(B, h · w, ·)`, which only the adapters read."""
    instructions: Sequence[Tensor]
    """Text states."""


@dataclass(frozen=True)
class SourceModel:
    pipeline: Pipeline
    negative: Tensor
    steps: int
    guidance: float

    @cached_property
    def levels(self) -> list[float]:
        """The σ at which each step starts."""
        return noise_levels(self.pipeline.scheduler, self.steps)

    @cached_property
    def decoder(self) -> Any:
        """The VAE in the transformer's precision. In fp32, its gradient fills an 80 GB card."""
        # diffusers' own `to` warns about fp32 modules, of which this VAE has none.
        return nn.Module.to(deepcopy(self.pipeline.vae), self.pipeline.dtype)

    def steps_within(self, gate: float) -> int:
        return sum(level >= gate for level in self.levels)

    def sample(
        self,
        latents: Tensor,
        scenes: Scenes,
        steering: Steering | None = None,
        span: slice = slice(None),
        on_step: Callable[[], None] = lambda: None,
    ) -> Tensor:
        """Take the `span` of steps, from `latents` at its first level: noise, for a whole edit."""
        return sample(
            self.pipeline.transformer,
            self.pipeline.scheduler,
            latents,
            scenes.instructions,
            self.negative,
            steps=self.steps,
            guidance=self.guidance,
            projected_guidance=True,
            sources=[scenes.sources],
            steering=steering,
            span=span,
            on_step=on_step,
        )

    def velocity(
        self, noisy: Tensor, sigma: Tensor, scenes: Scenes, steering: Steering, tape: Tape | None
    ) -> Tensor:
        """One unguided pass with the adapters on, which has a gradient."""
        model = self.pipeline.transformer
        text = read_text(model, scenes.instructions)
        return forward(
            model,
            noisy,
            sigma,
            text,
            sources=[scenes.sources],
            additions=steering.additions,
            tape=tape,
        ).velocity
