"""Activation checkpointing that serves several gradients from one recomputation.

`torch.utils.checkpoint` recomputes a block for each backward pass that crosses it, so surgery's
two gradients would recompute it twice. A tape cuts the graph after each checkpointed block, then
walks the cuts backwards and carries every loss's gradient across each block while it is rebuilt.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ParamSpec

import torch
from torch import Tensor

P = ParamSpec("P")


class Tape:
    """The record of one forward pass, of which up to `checkpoints` blocks keep no activations."""

    def __init__(self, checkpoints: int = 0) -> None:
        self._checkpoints = checkpoints
        self._cuts: list[Tensor] = []
        self._recompute: list[Callable[[], Tensor]] = []

    def run(self, block: Callable[P, Tensor], *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """Call `block`. It may be called again, so all that varies must be in its arguments."""
        if len(self._cuts) >= self._checkpoints:
            return block(*args, **kwargs)
        with torch.no_grad():
            output = block(*args, **kwargs)
        self._cuts.append(output.requires_grad_())
        self._recompute.append(partial(block, *args, **kwargs))
        return output

    def gradients(self, losses: Sequence[Tensor], parameters: Sequence[Tensor]) -> list[Tensor]:
        """For each loss, its gradient over `parameters` as one flat vector.

        A loss costs nothing in the blocks that it does not depend on.
        """
        # Per loss: the gradient so far of each parameter, then of each cut yet to be crossed.
        inputs = [*parameters, *self._cuts]
        found: list[list[Tensor | None]] = [[None] * len(inputs) for _ in losses]

        def propagate(output: Tensor, upstream: Tensor | None, totals: list[Tensor | None]) -> None:
            parts = torch.autograd.grad(
                output, inputs, upstream, retain_graph=True, allow_unused=True
            )
            for index, (total, part) in enumerate(zip(totals, parts, strict=True)):
                if part is not None:
                    totals[index] = part if total is None else total + part

        for loss, totals in zip(losses, found, strict=True):
            propagate(loss, None, totals)
        for recompute in reversed(self._recompute):
            inputs.pop()
            output = recompute()
            for totals in found:
                if (upstream := totals.pop()) is not None and output.requires_grad:
                    propagate(output, upstream, totals)
            del output  # frees this block's activations before the next is rebuilt
        return [
            torch.cat(
                [
                    (torch.zeros_like(parameter) if total is None else total).flatten()
                    for parameter, total in zip(parameters, totals, strict=True)
                ]
            )
            for totals in found
        ]
