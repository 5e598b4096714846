"""Saying how long sampling will take, before any weights are loaded."""

import torch

from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.progress import clock, say
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.duration import seconds_per_clip

_WORTH_SAYING = 30
"""Seconds."""


def sampling_seconds(
    pretrained: Pretrained, sampling: SamplingDefaults, device: torch.device, streams: int = 1
) -> float:
    """The transformer's time for one video. An edit has two `streams`, its source and itself."""
    tokens = streams * pretrained.geometry.tokens(sampling.frames, sampling.size)
    passes = 2 if sampling.guidance > 1 else 1
    sizes = pretrained.dimensions
    cost = StepCost(sizes, device, frozen=0, trainable=0, tokens=tokens, clips=passes)
    # A forward pass costs a training step minus the backward pass through every block.
    forward = seconds_per_clip(cost, checkpoints=0, second_gradient_blocks=-sizes.blocks)
    return sampling.steps * passes * forward


def say_if_long(seconds: float, device: torch.device) -> None:
    if seconds >= _WORTH_SAYING:
        say(
            f"Sampling will take about {clock(seconds)} on {device}, besides loading and decoding. "
            "Fewer steps, fewer frames or a smaller size take less time."
        )
