"""The floating-point operations of a job, counted from config files alone.

Only the products are counted, at two operations for each multiplication and addition. The LoRA,
the text and the layers outside the blocks are left out, since they add about 1% on a real model.
"""

from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import diffusers
import torch
from torch.utils.flop_counter import FlopCounterMode

from motiontune.backbone.wan.pretrained import Dimensions, Pretrained, SamplingDefaults
from motiontune.files.storage import read_json
from motiontune.geometry import Size

_PROBE_SIDE = 32


@dataclass(frozen=True)
class Work:
    """Operations by kind, since a device does each kind at its own speed."""

    linear: float = 0.0
    attention: float = 0.0
    block_passes: float = 0.0
    """How many times a clip goes through a block, forward or backward."""
    convolution: float = 0.0
    """All that the VAE does."""

    @property
    def flops(self) -> float:
        return self.linear + self.attention + self.convolution

    def __add__(self, other: "Work") -> "Work":
        return Work(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __rmul__(self, times: float) -> "Work":
        return Work(*(times * each for each in astuple(self)))


class Passes(NamedTuple):
    """What one training sample costs besides its own forward and backward pass."""

    second_gradient_blocks: int = 0
    """How many blocks an auxiliary gradient goes back through."""
    frozen: float = 0.0
    """Forward passes without gradients."""


def forward_work(sizes: Dimensions, tokens: int) -> Work:
    """One clip's pass through every block."""
    linear = tokens * (12 * sizes.width**2 + 4 * sizes.width * sizes.ffn_width)
    return sizes.blocks * Work(linear, 4 * tokens**2 * sizes.width, 1)


def training_work(sizes: Dimensions, tokens: int, recomputed: int, extra: Passes) -> Work:
    """Training on one clip, when that many blocks use gradient checkpointing."""
    forward = forward_work(sizes, tokens)
    block = 1 / sizes.blocks * forward
    # The weights are frozen, so a linear layer's gradient costs what its product does.
    backward = Work(block.linear, 2.5 * block.attention, 1)
    # Recomputing a block skips its last product.
    again = Work(block.linear - 2 * tokens * sizes.width * sizes.ffn_width, block.attention, 1)
    trained = forward + recomputed * again + sizes.blocks * backward
    auxiliary = extra.second_gradient_blocks * backward
    return trained + extra.frozen * forward + auxiliary


def sampling_work(pretrained: Pretrained, sampling: SamplingDefaults, streams: int = 1) -> Work:
    """The transformer's part in one video. An edit has two `streams`, its source and itself."""
    tokens = streams * pretrained.geometry.tokens(sampling.frames, sampling.size)
    passes = sampling.steps * (2 if sampling.guidance > 1 else 1)
    return passes * forward_work(pretrained.dimensions, tokens)


class VaeWork(NamedTuple):
    encoding: Work
    decoding: Work


def vae_work(pretrained: Pretrained, frames: int, size: Size) -> VaeWork:
    """The VAE's work on one video. Each latent frame after the first adds the same amount."""
    geometry, config = pretrained.geometry, pretrained.folder / "vae/config.json"
    one, two = (_count_vae(config, count) for count in (1, 1 + geometry.time_stride))
    later = geometry.latent_shape(frames, size)[0] - 1
    scale = size[0] * size[1] / _PROBE_SIDE**2
    counts = (scale * (a + later * (b - a)) for a, b in zip(one, two, strict=True))
    return VaeWork(*(Work(convolution=count) for count in counts))


@cache
def _count_vae(config: Path, frames: int) -> tuple[int, int]:
    """The operations to encode and to decode a small video, as torch counts them."""
    with torch.device("meta"), torch.no_grad():
        vae = diffusers.AutoencoderKLWan.from_config(read_json(config))
        with FlopCounterMode(display=False) as counter:
            video = torch.empty(1, 3, frames, _PROBE_SIDE, _PROBE_SIDE)
            latents = vae.encode(video).latent_dist.mode()
            encoding = counter.get_total_flops()
            vae.decode(latents)
    return encoding, counter.get_total_flops() - encoding
