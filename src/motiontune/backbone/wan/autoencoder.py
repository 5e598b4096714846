"""Pixels to normalised latents and back, through a `diffusers.AutoencoderKLWan`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import unpatchify
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from motiontune.backbone.wan.pretrained import MASK_CHANNELS

_Carried: TypeAlias = Tensor | str | None
_Step: TypeAlias = Callable[..., tuple[Tensor, list[_Carried]]]
_FRAMES_IN_A_GROUP = 3


def to_signal(frames: NDArray[np.uint8]) -> Tensor:
    """`(B, T, H, W, 3)` bytes as `(B, 3, T, H, W)`, with black at exactly −1 and white at +1."""
    return torch.tensor(frames).movedim(-1, 1) / 127.5 - 1


@torch.no_grad()
def encode(vae: Any, frames: NDArray[np.uint8]) -> Tensor:
    """`(B, T, H, W, 3)` to the posterior's mode, `(B, C, F, h, w)` in fp32."""
    mean, std = _statistics(vae)
    signal = to_signal(frames).to(vae.device, vae.dtype)
    return (vae.encode(signal).latent_dist.mode().float() - mean) / std


def image_channels(vae: Any, images: NDArray[np.uint8], frames: int) -> Tensor:
    """First frames `(B, H, W, 3)` as the channels that Wan 2.2 I2V takes, `(B, 4 + C, F, h, w)`.

    Four channels mask the first latent frame. The others encode a video of the image followed by
    grey frames. That grey is 127.5, the VAE's zero, so the video is made of floats.
    """
    video: Any = np.full((len(images), frames, *images.shape[1:]), 127.5, np.float32)
    video[:, 0] = images
    latents = encode(vae, video)
    mask = latents.new_zeros(len(images), MASK_CHANNELS, *latents.shape[2:])
    mask[:, :, 0] = 1
    return torch.cat([mask, latents], dim=1)


@torch.no_grad()
def decode(vae: Any, latents: Tensor) -> NDArray[np.uint8]:
    """`(B, C, F, h, w)` to `(B, T, H, W, 3)`."""
    mean, std = _statistics(vae)
    signal = vae.decode((latents.to(vae.device) * std + mean).to(vae.dtype)).sample.float()
    return ((signal + 1) * 127.5).round().byte().movedim(1, -1).contiguous().cpu().numpy()


def decode_with_gradient(vae: Any, latents: Tensor, recompute: bool = False) -> Tensor:
    """`decode` before it is clamped and rounded, either of which would stop the gradient.

    The decoder takes one latent frame at a time, and each layer carries its last frames over to the
    next. With `recompute`, only what is carried over after every third latent frame is stored. The
    backward pass recomputes each group of three, and then each frame within it.
    """

    def one(frame: Tensor, *carried: _Carried) -> tuple[Tensor, list[_Carried]]:
        updated, first = list(carried), carried[0] is None
        return vae.decoder(frame, feat_cache=updated, feat_idx=[0], first_chunk=first), updated

    def in_turn(step: _Step, length: int) -> _Step:
        def run(frames: Tensor, *first: _Carried) -> tuple[Tensor, list[_Carried]]:
            call = partial(checkpoint, step, use_reentrant=False) if recompute else step
            outputs, carried = [], list(first)
            for part in frames.split(length, dim=2):
                # Each tensor is an argument of its own: one inside a list would be kept alive.
                output, carried = call(part, *carried)
                outputs.append(output)
            return torch.cat(outputs, dim=2), carried

        return run

    mean, std = _statistics(vae)
    frames = vae.post_quant_conv((latents * std + mean).to(vae.dtype))
    nothing = [None] * sum(isinstance(layer, nn.Conv3d) for layer in vae.decoder.modules())
    signal = in_turn(in_turn(one, 1), _FRAMES_IN_A_GROUP)(frames, *nothing)[0].float()
    return (unpatchify(signal.contiguous(), vae.config.patch_size or 1).movedim(1, -1) + 1) * 127.5


def _statistics(vae: Any) -> tuple[Tensor, Tensor]:
    values = torch.tensor([vae.config.latents_mean, vae.config.latents_std], device=vae.device)
    mean, std = values[:, :, None, None, None]
    return mean, std
