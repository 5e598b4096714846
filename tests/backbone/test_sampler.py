import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from motiontune.backbone.sampler import noise_levels, sample


@pytest.mark.parametrize(("start", "stop"), [(0, 6), (0, 2), (3, 6)])
def test_any_span_of_steps_stays_on_the_straight_path_to_a_known_video(start, stop):
    clean, noise = torch.randn(2, 1, 4, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3)
    sigmas = [*(level.sigma for level in noise_levels(scheduler, 6)), 0.0]

    def velocity(latents, level):
        return (latents - clean) / level.sigma

    ended = sample(velocity, scheduler, clean.lerp(noise, sigmas[start]), 6, slice(start, stop))
    torch.testing.assert_close(ended, clean.lerp(noise, sigmas[stop]))
