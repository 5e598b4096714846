"""The velocity that the sampler follows: the right expert's prediction, with guidance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.guidance import classifier_free, projected
from motiontune.backbone.runtime.compiling import compiled, worth_compiling
from motiontune.backbone.sampler import NoiseLevel
from motiontune.backbone.wan.forward import Tap, Text, Transformer, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.flow import TIMESTEPS


@dataclass(frozen=True)
class GuidedExpert:
    """One transformer, and how it samples."""

    load: Callable[[], Transformer]
    """Returns it on the device, which another expert may have to leave."""
    guidance: float
    """The strength. At 1 or less, there is no pass with the negative prompt."""
    lowest: float = 0.0
    """The next expert takes the steps that start below this σ."""
    tap: Tap | None = None


@dataclass
class Denoiser:
    """(z_σ, σ) → v, for one batch of videos."""

    experts: Sequence[GuidedExpert]
    """From high noise to low."""
    conditions: Conditions
    is_bernini: bool = False
    job_steps: int = 1
    """How many steps the whole job takes, over all its videos. A long job is compiled."""
    _prompts: tuple[GuidedExpert, Text] | None = field(default=None, init=False, repr=False)

    def __call__(self, latents: Tensor, level: NoiseLevel) -> Tensor:
        expert = next(each for each in self.experts if level.timestep >= each.lowest * TIMESTEPS)
        velocity = self._predict(expert, latents, level)
        if expert.guidance <= 1:
            return velocity
        prompted, unprompted = velocity.chunk(2)
        if self.is_bernini or self.conditions.sources:  # Every edit is guided as Bernini's are.
            return projected(prompted, unprompted, expert.guidance, latents, level.sigma)
        return classifier_free(prompted, unprompted, expert.guidance)

    def _predict(self, expert: GuidedExpert, latents: Tensor, level: NoiseLevel) -> Tensor:
        """The velocity under each prompt. With guidance, those under the negative one follow."""
        model, conditions = expert.load(), self.conditions
        if level.sigma < conditions.additions_until:
            conditions = replace(conditions, additions=())
        text = self._read_prompts(expert, model)
        told = (level.timestep / TIMESTEPS).item()
        sigma = torch.full((len(latents), 1), told, device=latents.device)
        with compiled(self._worth_compiling(model, latents)):
            return conditions.predict(model, latents, sigma, tap=expert.tap, text=text).velocity

    def _read_prompts(self, expert: GuidedExpert, model: Transformer) -> Text:
        """An expert reads the prompts at its first step, and reuses them in the others."""
        if self._prompts is None or self._prompts[0] != expert:
            texts = list(self.conditions.texts)
            if expert.guidance > 1:
                assert self.conditions.negative is not None
                texts += [self.conditions.negative] * len(texts)
            self._prompts = expert, read_text(model, texts)
        return self._prompts[1]

    def _worth_compiling(self, model: Transformer, latents: Tensor) -> bool:
        passes = self.job_steps * (2 if self.experts[0].guidance > 1 else 1)
        cells = sum(stream[0, 0].numel() for stream in (latents, *self.conditions.sources))
        tokens = passes * cells / math.prod(model.config.patch_size)
        return worth_compiling(Dimensions.of(model.config), latents.device, tokens)
