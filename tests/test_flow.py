import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from motiontune.flow import add_noise, clean_prediction, flow_loss, frame_levels, shift_level


def test_levels_and_noising_match_diffusers_flow_scheduler():
    scheduler, quantiles = FlowMatchEulerDiscreteScheduler(shift=5), [0.9, 0.5, 0.1]
    scheduler.set_timesteps(sigmas=quantiles)
    sigma = shift_level(torch.tensor(quantiles), 5)
    torch.testing.assert_close(sigma, scheduler.sigmas[:-1])
    clean, noise = torch.randn(2, 3, 4, 2, 2, 2)
    expected = scheduler.scale_noise(clean, scheduler.timesteps, noise)
    torch.testing.assert_close(add_noise(clean, noise, sigma[:, None]), expected)


def test_the_loss_is_the_squared_distance_to_noise_minus_clean_on_noisy_frames():
    clean, noise = torch.randn(2, 2, 4, 3, 2, 2)
    sigma = frame_levels(torch.tensor([[0.5], [0.5]]), 3, torch.tensor([False, True]))
    assert sigma.tolist() == [[0.5, 0.5, 0.5], [0, 0.5, 0.5]]
    error = torch.tensor([5.0, 1.0, 2.0]).view(3, 1, 1)
    losses = flow_loss(noise - clean + error, clean, noise, sigma)
    assert losses.tolist() == pytest.approx([(25 + 1 + 4) / 3, (1 + 4) / 2])


def test_the_true_velocity_predicts_the_clean_latent_from_any_level():
    clean, noise = torch.randn(2, 1, 4, 3, 2, 2)
    sigma = torch.tensor([[0.0, 0.3, 1.0]])
    noisy = add_noise(clean, noise, sigma)
    torch.testing.assert_close(clean_prediction(noisy, noise - clean, sigma), clean)
