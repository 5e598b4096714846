"""Frozen weights that are stored in fp8, in main memory, or both.

A weight is copied to the device and cast for one matrix product, and the copy is then dropped.
diffusers' hooks for casting and offloading save no memory in training, because autograd keeps each
copy until the backward pass.
"""

from typing import Any

import torch
from torch import Tensor, nn

from motiontune.linear import FrozenLinear, multiply

FP8 = torch.float8_e4m3fn


def store_blocks(model: Any, fp8: bool = False) -> None:
    """Put a `StoredLinear` in the place of each linear layer of the model's blocks."""
    for name, layer in list(model.blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            stored = StoredLinear(layer)
            model.blocks.set_submodule(name, stored)
            if fp8:
                stored.round_to_fp8()


def stored_layers(module: nn.Module) -> list["StoredLinear"]:
    return [layer for layer in module.modules() if isinstance(layer, StoredLinear)]


class StoredLinear(FrozenLinear):
    """A layer that acts as a plain `FrozenLinear` until it is rounded to fp8 or offloaded."""

    scale: Tensor | None

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer)
        self.register_buffer("scale", None)
        self.offloaded = False

    def round_to_fp8(self) -> None:
        """W ≈ s · W₈, with a power of two s for each row, so that casting back is exact.

        Unscaled, weights below 2⁻⁶ would lose bits, and that is most of them.
        """
        weight = self.weight.data
        largest = weight.abs().amax(dim=1, keepdim=True).float().clamp(min=2**-100)
        self.scale = (largest / torch.finfo(FP8).max).log2().ceil().exp2().to(weight.dtype)
        self.weight.data = (weight / self.scale).to(FP8)

    def forward(self, x: Tensor, values: bool = True) -> Tensor:
        if self.scale is None and not self.offloaded:
            return super().forward(x, values)
        return _product(x, self.weight, self.scale, self.bias, False, values)


# This is a custom operator so that the compiler cannot see into it. The compiler would notice that
# the forward and backward passes fetch the same weight, and keep the copy between them.
@torch.library.custom_op("motiontune::stored_product", mutates_args=())
def _product(
    x: Tensor, weight: Tensor, scale: Tensor | None, bias: Tensor | None, back: bool, values: bool
) -> Tensor:
    """x Wᵀ + b, or x W if `back`. Without `values`, the result is zeros with the same gradient."""
    if not values:
        return _empty_product(x, weight, scale, bias, back, values).zero_()
    fetched = weight.to(x.device, non_blocking=True).to(x.dtype)
    if scale is not None:
        fetched.mul_(scale)  # This is safe in place: the cast from fp8 made a copy.
    with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
        return multiply(x, fetched.T if back else fetched, bias).contiguous()


@_product.register_fake
def _empty_product(
    x: Tensor, weight: Tensor, scale: Tensor | None, bias: Tensor | None, back: bool, values: bool
) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[int(back)])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, weight, scale, _, ctx.back, _ = inputs
    ctx.save_for_backward(weight, scale)


def _gradient(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    weight, scale = ctx.saved_tensors
    return _product(upstream, weight, scale, None, not ctx.back, True), *[None] * 5


_product.register_autograd(_gradient, setup_context=_remember)
