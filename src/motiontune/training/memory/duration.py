"""How long training or sampling will take, from its arithmetic and a brief timing of the device."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune import progress
from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.devices import working_dtype
from motiontune.linear import multiply
from motiontune.training.memory.cost import StepCost

Clock = Callable[[], float]

_SECONDS_WORTH_SAYING = 30
COMPILE_SECONDS = 60
"""How long compiling takes, unless torch has cached the code from an earlier run."""


class _Overhead(NamedTuple):
    """A step takes `slowdown + width / model's width` times as long as its bare products."""

    slowdown: float
    width: float
    """This stands for the element-wise work, which matters less in a wider model."""
    launches: int = 0
    """The CPU's time to launch one pass of a block, counted in launches of the simplest kernel."""


_CPU = _Overhead(1.25, 350)
"""These figures were measured."""
_GPU = {False: _Overhead(1.1, 1300, 280), True: _Overhead(1.1, 350, 230)}
"""Eager and compiled, as rough estimates that no GPU has confirmed."""
_CPU_SIDE = 1024
"""A CPU reaches its full speed on matrices of this side, so larger ones are not timed."""


def seconds_per_clip(
    cost: StepCost,
    recomputed: int,
    second_gradient_blocks: int,
    compiled: bool = False,
    clock: Clock = time.perf_counter,
) -> float:
    """The time to train on one clip. On short clips, launching the kernels is what limits a GPU.

    The weights are frozen, so a linear layer's gradient costs what its product does.
    """
    sizes, tokens = cost.dimensions, cost.tokens
    extra = _CPU if cost.device.type == "cpu" else _GPU[compiled]
    feed = 2 * tokens * sizes.width * sizes.ffn_width
    linear, attention = 12 * tokens * sizes.width**2 + 2 * feed, 4 * tokens**2 * sizes.width
    forward, backward = sizes.blocks + recomputed, sizes.blocks + second_gradient_blocks
    products = (forward + backward) * linear - recomputed * feed  # Recomputing skips one.
    passes, one = (forward + backward) / cost.clips, _ones(cost, 1)
    with torch.no_grad():
        device = (
            products * (extra.slowdown + extra.width / sizes.width) / _linear_rate(cost, clock)
            + (forward + 2.5 * backward) * attention / _attention_rate(cost, clock)
            + passes * _fetching_seconds(cost, clock) / sizes.blocks
        )
        return max(device, passes * extra.launches * _seconds(lambda: one + one, cost, clock))


def sampling_seconds(
    pretrained: Pretrained, sampling: SamplingDefaults, device: torch.device, streams: int = 1
) -> float:
    """The transformer's time for one video. An edit has two `streams`, its source and itself."""
    tokens = streams * pretrained.geometry.tokens(sampling.frames, sampling.size)
    passes = 2 if sampling.guidance > 1 else 1
    sizes = pretrained.dimensions
    cost = StepCost(sizes, device, frozen=0, trainable=0, tokens=tokens, clips=passes)
    # A forward pass costs a training step minus the backward pass through every block.
    forward = seconds_per_clip(cost, recomputed=0, second_gradient_blocks=-sizes.blocks)
    return sampling.steps * passes * forward


def say_if_long(seconds: float, device: torch.device) -> None:
    if seconds >= _SECONDS_WORTH_SAYING:
        progress.say(
            f"Sampling will take about {progress.clock(seconds)} on {device}, besides loading and "
            "decoding. Fewer steps, fewer frames or a smaller size take less time."
        )


def _linear_rate(cost: StepCost, clock: Clock) -> float:
    """Floating-point operations a second, by the path that frozen layers take."""
    rows, width = _side(cost, cost.tokens * cost.clips), _side(cost, cost.dimensions.width)
    x, weight = _ones(cost, rows, width), _ones(cost, width, width)
    return 2 * rows * width**2 / _seconds(lambda: multiply(x, weight, None), cost, clock)


def _attention_rate(cost: StepCost, clock: Clock) -> float:
    tokens, sizes = _side(cost, cost.tokens), cost.dimensions
    head_width = sizes.width // sizes.heads
    x = _ones(cost, cost.clips, _side(cost, sizes.width) // head_width, tokens, head_width)
    seconds = _seconds(lambda: F.scaled_dot_product_attention(x, x, x), cost, clock)
    return 4 * tokens * x.numel() / seconds


def _fetching_seconds(cost: StepCost, clock: Clock) -> float:
    """The time to copy the offloaded weights to the device, in one pass through all the blocks."""
    if not cost.offloaded:
        return 0.0
    sample = torch.empty(2**25, dtype=torch.uint8, pin_memory=True)
    seconds = _seconds(lambda: sample.to(cost.device, non_blocking=True), cost, clock)
    return cost.offloaded_bytes * seconds / len(sample)


def _side(cost: StepCost, wanted: int) -> int:
    return min(wanted, _CPU_SIDE * (1 if cost.device.type == "cpu" else 4))


def _ones(cost: StepCost, *shape: int) -> Tensor:
    return torch.ones(shape, dtype=working_dtype(cost.device), device=cost.device)


def _seconds(work: Callable[[], Tensor], cost: StepCost, clock: Clock) -> float:
    """The best of a few tries. An accelerator needs a queue of work to reach its speed."""
    repeats, fastest = 1 if cost.device.type == "cpu" else 20, float("inf")
    for _ in range(4):
        start = clock()
        for _ in range(repeats):
            result = work()
        result.flatten()[0].item()
        fastest = min(fastest, (clock() - start) / repeats)
    return fastest
