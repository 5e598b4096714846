"""The VAE encoder's convolutions on a CPU.

Torch gives one small clip to a slow loop, and only a batch to oneDNN. Batching would make a
window's last bits depend on its neighbours, so oneDNN is called by name instead.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def convolve_with_onednn(model: nn.Module) -> None:
    """For a model that stays on the CPU."""
    if torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if isinstance(layer, nn.Conv3d):
                form = layer.padding, layer.stride, layer.dilation, layer.groups
                vars(layer)["_conv_forward"] = partial(_convolve, form)


def _convolve(form: tuple[Any, ...], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    channels_last = x.contiguous(memory_format=torch.channels_last_3d)
    return torch.mkldnn_convolution(channels_last, weight, bias, *form)
