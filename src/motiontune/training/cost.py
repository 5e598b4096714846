"""What a training step costs in memory and arithmetic, from a checkpoint's sizes alone."""

import time
from dataclasses import dataclass

import torch

from motiontune.backbone.checkpoint import Dimensions
from motiontune.devices import working_dtype

_RUNTIME_BYTES = 2**30
"""The libraries, the device's own context, and the allocator's slack."""
_SHARE_OF_PEAK = 0.6
"""A step's arithmetic against a bare matrix product's, as measured on a CPU."""


@dataclass(frozen=True)
class StepCost:
    """For micro-batches of `clips` clips, each of `tokens` tokens."""

    dimensions: Dimensions
    device: torch.device
    frozen: int
    trainable: int
    tokens: int
    clips: int

    @property
    def block_bytes(self) -> int:
        """What one block keeps for the backward pass."""
        width, size = self.dimensions.width, working_dtype(self.device).itemsize
        # Three layer norms and three RMS norms keep fp32. Attention keeps 9 more vectors a token.
        per_token = 6 * width * 4 + (9 * width + self.dimensions.ffn_width) * size
        if self.device.type == "mps":  # no fused backward there, so the attention weights are kept
            per_token += self.dimensions.heads * self.tokens * 4
        return per_token * self.tokens * self.clips

    def peak_bytes(self, checkpoints: int) -> int:
        """With that many blocks keeping only their output."""
        size = working_dtype(self.device).itemsize
        output = self.tokens * self.clips * self.dimensions.width * size
        # One block's worth for the gradients in flight, and one for a block being recomputed.
        live = self.dimensions.blocks - checkpoints + 1 + (checkpoints > 0)
        # Weights, their average, Adam's moments, the accumulated gradient, two gradients twice.
        training = self.trainable * 4 * 9
        activations = live * self.block_bytes + checkpoints * output
        return _RUNTIME_BYTES + self.frozen * size + training + activations

    def fewest_checkpoints(self, budget: int) -> int | None:
        """How many blocks must be recomputed to stay within `budget` bytes. None if none do."""
        counts = range(self.dimensions.blocks + 1)
        return next((count for count in counts if self.peak_bytes(count) <= budget), None)

    def seconds_per_clip(self, checkpoints: int, second_gradient_blocks: int) -> float:
        """From the arithmetic of a step, and a moment's measurement of the device."""
        width, blocks = self.dimensions.width, self.dimensions.blocks
        linear = 2 * self.tokens * width * (6 * width + 2 * self.dimensions.ffn_width)
        attention = 4 * self.tokens**2 * width
        forward, backward = linear + attention, linear + 2.5 * attention  # the weights are frozen
        work = (blocks + checkpoints) * forward + (blocks + second_gradient_blocks) * backward
        return work / (_SHARE_OF_PEAK * self._matmul_rate())

    def _matmul_rate(self) -> float:
        """Floating-point operations a second."""
        rows, width = min(self.tokens * self.clips, 1024), self.dimensions.width
        x = torch.ones(rows, width, dtype=working_dtype(self.device), device=self.device)
        weight, fastest = x.new_ones(width, width), float("inf")
        # An accelerator needs a queue of work to reach its speed.
        repeats = 1 if self.device.type == "cpu" else 100
        for _ in range(4):
            start = time.perf_counter()
            for _ in range(repeats):
                product = x @ weight
            product[0, 0].item()
            fastest = min(fastest, (time.perf_counter() - start) / repeats)
        return 2 * rows * width**2 / fastest
