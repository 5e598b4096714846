"""Flow matching: the straight path from a clean latent `z` (σ = 0) to noise `ε` (σ = 1).

Latents are `(B, C, F, H, W)`. A noise level `σ` is `(B, 1)`, or `(B, F)` for one per latent frame.
"""

from typing import TypeVar

import torch
from torch import Tensor

Level = TypeVar("Level", float, Tensor)

TIMESTEPS = 1000
"""The model sees `t = TIMESTEPS · σ`."""


def shift_level(u: Level, shift: float) -> Level:
    """σ = s·u / (1 + (s − 1)·u), which for s > 1 moves a uniform `u` towards more noise.

    Its inverse is the shift by 1 / s.
    """
    return shift * u / (1 + (shift - 1) * u)


def frame_levels(sigma: Tensor, frames: int, from_image: Tensor) -> Tensor:
    """A level per latent frame: `sigma` (B, 1), but 0 on the first where `from_image` (B,)."""
    given = from_image[:, None] & (torch.arange(frames, device=sigma.device) == 0)
    return sigma * ~given


def add_noise(clean: Tensor, noise: Tensor, sigma: Tensor) -> Tensor:
    """z_σ = (1 − σ) z + σ ε"""
    return torch.lerp(clean, noise, sigma[:, None, :, None, None])


def target_velocity(clean: Tensor, noise: Tensor) -> Tensor:
    """dz_σ/dσ = ε − z"""
    return noise - clean


def clean_prediction(noisy: Tensor, velocity: Tensor, sigma: Tensor) -> Tensor:
    """ẑ = z_σ − σ v"""
    return noisy - sigma[:, None, :, None, None] * velocity


def flow_loss(velocity: Tensor, clean: Tensor, noise: Tensor, sigma: Tensor) -> Tensor:
    """L_flow = mean ‖v − (ε − z)‖² for each sample, (B,). Clean frames are left out."""
    return velocity_error(velocity, target_velocity(clean, noise), sigma)


def velocity_error(velocity: Tensor, target: Tensor, sigma: Tensor) -> Tensor:
    """mean ‖v − target‖² over each sample's noisy frames, (B,)."""
    per_frame = (velocity.float() - target).square().mean(dim=(1, 3, 4))
    noisy = (sigma > 0).expand_as(per_frame)
    return (per_frame * noisy).sum(dim=1) / noisy.sum(dim=1).clamp(min=1)
