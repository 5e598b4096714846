"""The frozen linear layers, where nearly all of the arithmetic is."""

from typing import Any

import torch
from torch import Tensor, nn


def freeze_linear_layers(model: nn.Module) -> None:
    """Put a `FrozenLinear` in the place of each linear layer, over the same weights."""
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, FrozenLinear(layer))


class FrozenLinear(nn.Linear):
    """On a CPU it multiplies with oneDNN. Torch's default, MKL, has half the speed on AMD cores."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, bias=False, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.dtype == self.weight.dtype == torch.float32 and _HAS_ONEDNN:
            return _OneDnnLinear.apply(x, self.weight, self.bias)
        return super().forward(x)


_HAS_ONEDNN = torch.backends.mkldnn.is_available()


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        weight = context.weight.T
        return (
            torch.ops.mkldnn._linear_pointwise(upstream, weight, None, "none", [], ""),
            None,
            None,
        )
