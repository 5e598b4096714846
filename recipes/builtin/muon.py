"""How both networks are optimised: Muon for hidden matrices, AdamW for the rest."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class _Folded(nn.Module):
    """Keeps a convolution's kernel as a matrix, which is all that Muon takes."""

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, matrix: Tensor) -> Tensor:
        return matrix.view(self.shape)

    def right_inverse(self, kernel: Tensor) -> Tensor:
        return kernel.flatten(1)


def fold_kernels(model: nn.Module) -> None:
    for layer in list(model.modules()):
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            parametrize.register_parametrization(
                layer, "weight", _Folded(layer.weight.shape), unsafe=True
            )


def unfolded(weights: Mapping[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """The weights of a model with folded kernels, in the names and shapes of the plain `model`."""
    plain = {k.replace("parametrizations.weight.original", "weight"): v for k, v in weights.items()}
    return {name: plain[name].view(value.shape) for name, value in model.named_parameters()}


def optimisers(
    parameters: Mapping[str, nn.Parameter], rate: float, outer: Sequence[str], iterations: int = 5
) -> list[torch.optim.Optimizer]:
    """Parameters whose names hold one of `outer` are not hidden matrices, whatever their shape."""
    hidden, rest = [], []
    for name, parameter in parameters.items():
        is_hidden = parameter.ndim == 2 and not any(part in name for part in outer)
        (hidden if is_hidden else rest).append(parameter)
    return [
        torch.optim.Muon(
            hidden, lr=rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw", ns_steps=iterations
        ),
        torch.optim.AdamW(rest, lr=rate, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]
