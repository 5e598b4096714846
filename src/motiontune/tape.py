"""Activation checkpointing that serves several gradients from one recomputation.

`torch.utils.checkpoint` recomputes a block for each backward pass that crosses it, so surgery's
two gradients would recompute it twice. A tape cuts the graph after each checkpointed block, then
walks the cuts backwards and carries every loss's gradient across each block while it is rebuilt.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor


class Tape:
    """The record of one forward pass, of which up to `checkpoints` blocks keep no activations."""

    def __init__(self, checkpoints: int = 0) -> None:
        self._checkpoints = checkpoints
        self._cuts: list[Tensor] = []
        self._recompute: list[Callable[[], Tensor]] = []

    def run(
        self,
        block: Callable[..., Tensor],
        *args: object,
        rebuild: Callable[..., Tensor] | None = None,
    ) -> Tensor:
        """Call `block`. It may be called again, so all that varies must be in its arguments.

        Args:
            rebuild: What to call that second time, if something cheaper has the same gradient.
                The values of its output are not read.
        """
        if len(self._cuts) >= self._checkpoints:
            return block(*args)
        with torch.no_grad():
            output = block(*args)
        self._cuts.append(output.requires_grad_())
        self._recompute.append(partial(rebuild or block, *args))
        return output

    def gradients(self, losses: Sequence[Tensor], parameters: Sequence[Tensor]) -> list[Tensor]:
        """For each loss, its gradient over `parameters` as one flat vector.

        A loss costs nothing in the blocks that it does not depend on.
        """
        sizes = [parameter.numel() for parameter in parameters]
        flats = [parameters[0].new_zeros(sum(sizes)) for _ in losses]
        # Per loss: each parameter's part of `flats`, and the gradient at each cut yet to cross.
        totals = [flat.split(sizes) for flat in flats]
        at_cuts: list[list[Tensor | None]] = [[None] * len(self._cuts) for _ in losses]
        inputs = [*parameters, *self._cuts]

        def propagate(output: Tensor, upstream: Tensor | None, loss: int) -> None:
            # Blocks share parts of the graph, such as the text's, so no pass may free it.
            parts = torch.autograd.grad(
                output, inputs, upstream, retain_graph=True, allow_unused=True
            )
            own, passed = parts[: len(parameters)], parts[len(parameters) :]
            if reached := [index for index, part in enumerate(own) if part is not None]:
                torch._foreach_add_(
                    [totals[loss][index] for index in reached],
                    [own[index].flatten() for index in reached],
                )
            for index, (total, part) in enumerate(zip(at_cuts[loss], passed, strict=True)):
                if part is not None:
                    at_cuts[loss][index] = part if total is None else total + part

        # On this thread, which holds the compiler's settings.
        with torch.autograd.set_multithreading_enabled(False):
            for index, loss in enumerate(losses):
                propagate(loss, None, index)
            for recompute in reversed(self._recompute):
                inputs.pop()
                output = recompute()
                for index, waiting in enumerate(at_cuts):
                    if (upstream := waiting.pop()) is not None and output.requires_grad:
                        propagate(output, upstream, index)
                del output  # frees this block's activations before the next is rebuilt
        return flats
