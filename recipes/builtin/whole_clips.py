"""Wan's VAE on a whole clip at once, and without the clamp that would stop gradients.

diffusers feeds it one latent frame at a time, to save memory. The result is the same.
"""

import torch
from diffusers import AutoencoderKLWan
from diffusers.models.autoencoders.autoencoder_kl_wan import WanResample, patchify, unpatchify
from torch import Tensor, nn


def encode(vae: AutoencoderKLWan, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The posterior's mean and log-variance, each `(B, C, F, H / 8, W / 8)`."""
    net = vae.encoder
    x = patchify(pixels.contiguous(), vae.config.patch_size)
    layers = [net.conv_in, *net.down_blocks, *_middle(net), net.norm_out, net.nonlinearity]
    mean, log_variance = _run([*layers, net.conv_out, vae.quant_conv], x).float().chunk(2, dim=1)
    return mean, log_variance


def decode(vae: AutoencoderKLWan, latents: Tensor) -> Tensor:
    net = vae.decoder
    ups = [layer for up in net.up_blocks for layer in (*up.resnets, *(up.upsamplers or ()))]
    layers = [vae.post_quant_conv, net.conv_in, *_middle(net), *ups, net.norm_out, net.nonlinearity]
    x = _run([*layers, net.conv_out], latents)
    return unpatchify(x.float().contiguous(), vae.config.patch_size)


def _middle(net: nn.Module) -> list[nn.Module]:
    first, second = net.mid_block.resnets
    return [first, *net.mid_block.attentions, second]


def _run(layers: list[nn.Module], x: Tensor) -> Tensor:
    for layer in layers:
        x = x.contiguous(memory_format=torch.channels_last_3d)
        x = _resample(layer, x) if isinstance(layer, WanResample) else layer(x)
    return x


def _resample(layer: WanResample, x: Tensor) -> Tensor:
    """The first frame is resampled in space only."""
    if layer.mode == "downsample3d":
        x = _per_frame(layer.resample, x)
        return torch.cat([x[:, :, :1], layer.time_conv(x)], dim=2)
    later = torch.stack(layer.time_conv(x[:, :, 1:]).chunk(2, dim=1), dim=3).flatten(2, 3)
    return _per_frame(layer.resample, torch.cat([x[:, :, :1], later], dim=2))


def _per_frame(layer: nn.Module, x: Tensor) -> Tensor:
    frames = x.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    return layer(frames).unflatten(0, (len(x), -1)).transpose(1, 2)
