"""What a training step holds in memory, from the model's sizes alone.

`benchmarks/memory.py` measures the same things.
"""

from bisect import bisect_left
from dataclasses import dataclass

import torch

from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.devices import footprint, working_dtype

_TEXT_TOKENS = 64
"""The length of a usual caption."""
_HOST_RUNTIME_BYTES = 2**30
"""What a worker adds to main memory beside a GPU, once its libraries are loaded."""


@dataclass(frozen=True)
class StepCost:
    """For micro-batches of `clips` clips, each of `tokens` tokens."""

    dimensions: Dimensions
    device: torch.device
    frozen: int
    """One expert's parameters."""
    trainable: int
    tokens: int
    clips: int
    experts: int = 1
    feed_forward: bool = False
    """Whether the feed-forward layers have a LoRA, which keeps their inputs."""
    fp8: bool = False
    offloaded: int = 0
    """How many blocks' linear weights stay in main memory."""
    streams: int = 1
    """How many videos `tokens` counts. An editor reads its source beside its target."""
    other_clip_bytes: int = 0
    other_token_bytes: int = 0
    """What the loss holds outside the transformer, for each clip and for each token."""

    def peak_bytes(self, recomputed: int) -> int:
        """The peak memory on the device, when that many blocks use gradient checkpointing."""
        if self.has_own_memory:
            weights = self._expert_bytes - self.offloaded_bytes
            return footprint(self.device, weights, self.step_bytes(recomputed))
        weights = self.experts * self._expert_bytes
        stepping = footprint(self.device, weights, self.step_bytes(recomputed))
        return max(stepping, footprint(self.device, self._loading_bytes, 0))

    def step_bytes(self, recomputed: int) -> int:
        """The most that training holds beside the frozen weights."""
        width, rows = self.dimensions.width, self.tokens * self.clips
        kept = self.dimensions.blocks - recomputed + (recomputed > 0)  # One is being recomputed.
        activations = kept * self.block_bytes + recomputed * rows * width * self._size
        # A block's keys and values, and what their norm keeps.
        text = self.dimensions.blocks * self.clips * _TEXT_TOKENS * width * (8 + 2 * self._size)
        # The head, the feedback and the output keep five vectors a token. If the first block is
        # not recomputed, it keeps four fewer than the rest, since its input needs no gradient.
        ends = (5 if recomputed else 1) * rows * width * 4
        # The backward pass peaks in a norm, or in the feed-forward's activation or product.
        inner = rows * self.dimensions.ffn_width * self._size
        in_flight = max(9 * rows * width * 4, 2 * inner, inner + self._fetched_bytes)
        # Nine fp32 copies: the weights, their average, Adam's two moments, both gradients twice
        # over, and the previous micro-batch's gradient. The sum of the gradients is in fp64.
        training = self.trainable * (9 * 4 + 8)
        other = self.clips * self.other_clip_bytes + rows * self.other_token_bytes
        return activations + text + ends + in_flight + training + other

    @property
    def block_bytes(self) -> int:
        """What one block keeps for the backward pass."""
        width, ffn_width = self.dimensions.width, self.dimensions.ffn_width
        # Three layer norms and three RMS norms keep fp32. Attention keeps 9 more vectors a token.
        per_token = 6 * width * 4 + (9 * width + ffn_width) * self._size
        per_token += self.feed_forward * (width + ffn_width) * self._size
        if self.device.type == "mps":  # It has no fused backward, and keeps the attention weights.
            per_token += self.dimensions.heads * self.tokens * 4
        return per_token * self.tokens * self.clips

    @property
    def has_own_memory(self) -> bool:
        """Whether the device's memory is apart from main memory, where weights can then wait."""
        return self.device.type == "cuda"

    @property
    def offloaded_bytes(self) -> int:
        """The bytes of one expert's weights that stay in main memory."""
        return self.offloaded * sum(self._stored_layers)

    @property
    def host_bytes(self) -> int:
        """What one worker holds in main memory, if that is apart from the device's."""
        if not self.has_own_memory:
            return 0
        # Torch rounds each piece of pinned memory up to a power of two.
        pinned = self.offloaded * sum(1 << (size - 1).bit_length() for size in self._stored_layers)
        waiting = self._expert_bytes - self.offloaded_bytes
        held = self.experts * (pinned + waiting * (self.experts > 1))
        return _HOST_RUNTIME_BYTES + max(held, self._loading_bytes)

    def fewest_recomputed(self, budget: int) -> int | None:
        """How many blocks must be recomputed to stay within `budget` bytes. None if none do."""
        counts = range(self.dimensions.blocks + 1)
        # Recomputing one block saves nothing, but from there on the peak falls with each block.
        fewest = bisect_left(counts, True, lo=1, key=lambda n: self.peak_bytes(n) <= budget)
        return 0 if self.peak_bytes(0) <= budget else fewest if fewest in counts else None

    @property
    def _size(self) -> int:
        return working_dtype(self.device).itemsize

    @property
    def _layers(self) -> list[int]:
        """The weights in each of a block's linear layers."""
        width = self.dimensions.width
        return 8 * [width * width] + 2 * [width * self.dimensions.ffn_width]

    @property
    def _stored_layers(self) -> list[int]:
        """The bytes that each of a block's linear layers takes, as it is stored."""
        return [weights * (1 if self.fp8 else self._size) for weights in self._layers]

    @property
    def _expert_bytes(self) -> int:
        saved = sum(self._layers) * self._size - sum(self._stored_layers)
        return self.frozen * self._size - self.dimensions.blocks * saved

    @property
    def _loading_bytes(self) -> int:
        """An expert is read whole before it is rounded to fp8."""
        return (self.experts - 1) * self._expert_bytes + self.frozen * self._size

    @property
    def _fetched_bytes(self) -> int:
        """The temporary copies of the largest weight that a product needs. A CPU transposes it."""
        copies = (self.fp8 or self.offloaded > 0) + (self.device.type == "cpu")
        return max(self._layers) * (copies * self._size + (self.fp8 and self.offloaded > 0))
