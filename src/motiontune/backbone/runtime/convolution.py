"""The VAE encoder's convolutions on a CPU.

Torch uses the fast oneDNN library for a batch, but a slow loop for one small clip. Batching would
make a clip's rounding depend on the other clips, so this module calls oneDNN directly.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def convolve_with_onednn(model: nn.Module) -> None:
    """Switch the model's 3D convolutions to oneDNN. The model must then stay on the CPU."""
    if torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if isinstance(layer, nn.Conv3d):
                form = layer.padding, layer.stride, layer.dilation, layer.groups
                vars(layer)["_conv_forward"] = partial(_convolve, form)


def _convolve(form: tuple[Any, ...], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    channels_last = x.contiguous(memory_format=torch.channels_last_3d)
    return torch.mkldnn_convolution(channels_last, weight, bias, *form)
