"""Pixels to normalised latents and back, through a `diffusers.AutoencoderKLWan`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def to_signal(frames: NDArray[np.uint8]) -> Tensor:
    """`(B, T, H, W, 3)` bytes as `(B, 3, T, H, W)`, with black at exactly −1 and white at +1."""
    return torch.tensor(frames).movedim(-1, 1) / 127.5 - 1


@torch.no_grad()
def encode(vae: Any, frames: NDArray[np.uint8]) -> Tensor:
    """`(B, T, H, W, 3)` to the posterior's mode, `(B, C, F, h, w)` in fp32."""
    mean, std = _statistics(vae)
    signal = to_signal(frames).to(vae.device, vae.dtype)
    return (vae.encode(signal).latent_dist.mode().float() - mean) / std


@torch.no_grad()
def decode(vae: Any, latents: Tensor) -> NDArray[np.uint8]:
    """`(B, C, F, h, w)` to `(B, T, H, W, 3)`."""
    mean, std = _statistics(vae)
    signal = vae.decode((latents.to(vae.device) * std + mean).to(vae.dtype)).sample.float()
    return ((signal + 1) * 127.5).round().byte().movedim(1, -1).contiguous().cpu().numpy()


def _statistics(vae: Any) -> tuple[Tensor, Tensor]:
    values = torch.tensor([vae.config.latents_mean, vae.config.latents_std], device=vae.device)
    mean, std = values[:, :, None, None, None]
    return mean, std
