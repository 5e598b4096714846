"""Sampling an edit. It reads no target video, and optimises nothing."""

from collections.abc import Sequence

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.sampler import seeded_noise
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.progress import bar
from motiontune.video.display import Pixels


def transfer(
    pipeline: Pipeline, conditions: Conditions, seeds: Sequence[int], sampling: SamplingDefaults
) -> Pixels:
    """The edits, `(B, T, H, W, 3)`. Without `Editor.steer`, the frozen model edits alone."""
    [sources] = conditions.sources
    noise = seeded_noise(sources.shape[1:], seeds).to(sources)
    with bar("Editing", sampling.steps) as progress:
        latents = pipeline.denoise(noise, conditions, sampling, on_step=progress.advance)
    return pipeline.decode(latents)


def steps_within(pipeline: Pipeline, sampling: SamplingDefaults, gate: float) -> int:
    """In how many of the sampling steps adapters with this gate act."""
    return sum(sigma >= gate for sigma in pipeline.sigmas(sampling.steps))
