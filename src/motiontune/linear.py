"""The frozen linear layers, where nearly all of the arithmetic is."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_ONEDNN_AND_MKL = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
_COPY_FROM = 1024
"""From this many rows and columns on, copying a transposed weight is quicker than striding it."""


def freeze_linear_layers(model: nn.Module) -> None:
    """Put a `FrozenLinear` in the place of each linear layer, over the same weights."""
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, FrozenLinear(layer))


def apply_linear(layer: nn.Module, x: Tensor, values: bool) -> Tensor:
    """`layer(x)`. If `values` is false, the result may be zeros that carry the right gradient."""
    return layer(x) if values or type(layer) is nn.Linear else layer(x, values=False)


class FrozenLinear(nn.Linear):
    """On a CPU it multiplies with oneDNN. Torch's default, MKL, has half the speed on AMD cores."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, bias=False, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.requires_grad_(False)

    def forward(self, x: Tensor, values: bool = True) -> Tensor:
        thawed = self.weight.requires_grad or (self.bias is not None and self.bias.requires_grad)
        plain = thawed or (x.device.type != "meta" and torch.is_autocast_enabled(x.device.type))
        if plain or (values and not _suits_onednn(x, self.weight)):
            return F.linear(x, self.weight, self.bias)
        return _FrozenProduct.apply(x, self.weight, self.bias, values)


class _FrozenProduct(torch.autograd.Function):
    """x Wᵀ + b. The gradient does not depend on the result, so zeros can stand in for that."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, values: bool
    ) -> Tensor:
        context.save_for_backward(weight.T)
        return multiply(x, weight, bias) if values else x.new_zeros(*x.shape[:-1], len(weight))

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return multiply(upstream, context.saved_tensors[0], None), None, None, None


def multiply(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # oneDNN's operator has no derivative of its own, which a gradient of a gradient would need.
    if torch.is_grad_enabled() or not _suits_onednn(x, weight):
        return F.linear(x, weight, bias)
    rows = x.numel() // x.shape[-1]
    if min(rows, *weight.shape) >= _COPY_FROM or not weight.T.is_contiguous():
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """Whether to use oneDNN's operator. It is private to torch, so only plain fp32 is trusted."""
    return (
        not torch.compiler.is_compiling()
        and _HAS_ONEDNN_AND_MKL
        and bool(torch.backends.mkldnn.enabled)
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and x.ndim >= 2
        and x.numel() > 0
    )
