"""How long training or sampling will take, from its arithmetic and a brief timing of the device."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune import progress
from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.devices import working_dtype
from motiontune.linear import multiply
from motiontune.training.memory.arithmetic import Passes, Work, sampling_work, training_work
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


@dataclass(frozen=True)
class Speed:
    """How fast this machine does the work of a model, in micro-batches like those of `cost`."""

    cost: StepCost
    linear_rate: float
    attention_rate: float
    convolution_rate: float
    fetching_seconds: float
    launch_seconds: float

    @classmethod
    @torch.no_grad()
    def measure(cls, cost: StepCost, clock: Clock = time.perf_counter) -> Self:
        one = _ones(cost, 1)
        return cls(
            cost,
            linear_rate=_linear_rate(cost, clock),
            attention_rate=_attention_rate(cost, clock),
            convolution_rate=_convolution_rate(cost, clock),
            fetching_seconds=_fetching_seconds(cost, clock),
            launch_seconds=_seconds(lambda: one + one, cost, clock),
        )

    def seconds(self, work: Work, compiled: bool = False) -> float:
        """On short clips, launching the kernels is what limits a GPU."""
        sizes, passes = self.cost.dimensions, work.block_passes / self.cost.clips
        extra = _CPU if self.cost.device.type == "cpu" else _GPU[compiled]
        device = (
            work.linear * (extra.slowdown + extra.width / sizes.width) / self.linear_rate
            + work.attention / self.attention_rate
            + work.convolution / self.convolution_rate
            + passes * self.fetching_seconds / sizes.blocks
        )
        return max(device, passes * extra.launches * self.launch_seconds)


def seconds_per_clip(
    cost: StepCost,
    recomputed: int,
    second_gradient_blocks: int,
    compiled: bool = False,
    clock: Clock = time.perf_counter,
) -> float:
    """The time to train on one clip."""
    work = training_work(cost.dimensions, cost.tokens, recomputed, Passes(second_gradient_blocks))
    return Speed.measure(cost, clock).seconds(work, compiled)


def sampling_seconds(
    pretrained: Pretrained, sampling: SamplingDefaults, device: torch.device, streams: int = 1
) -> float:
    """The transformer's time for one video. An edit has two `streams`, its source and itself."""
    tokens = streams * pretrained.geometry.tokens(sampling.frames, sampling.size)
    clips = 2 if sampling.guidance > 1 else 1
    cost = StepCost(pretrained.dimensions, device, 0, 0, tokens, clips)
    return Speed.measure(cost).seconds(sampling_work(pretrained, sampling, streams))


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


def _convolution_rate(cost: StepCost, clock: Clock) -> float:
    """In fp32, as the VAE runs."""
    channels, side = (64, 32) if cost.device.type == "cpu" else (256, 128)
    x = torch.ones(1, channels, side, side, device=cost.device)
    weight = torch.ones(channels, channels, 3, 3, device=cost.device)
    seconds = _seconds(lambda: F.conv2d(x, weight, padding=1), cost, clock)
    return 2 * weight.numel() * side**2 / seconds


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
