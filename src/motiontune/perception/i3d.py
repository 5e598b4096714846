"""I3D (Carreira and Zisserman, 2017): Inception-v1, inflated to three dimensions.

Modules carry the names that the published PyTorch weights use.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_STAGES: dict[str, tuple[int, ...]] = {
    # A pool's kernel and stride in time, then in space; or the six widths of a block.
    "MaxPool3d_3a": (1, 1, 3, 2),
    "Mixed_3b": (64, 96, 128, 16, 32, 32),
    "Mixed_3c": (128, 128, 192, 32, 96, 64),
    "MaxPool3d_4a": (3, 2, 3, 2),
    "Mixed_4b": (192, 96, 208, 16, 48, 64),
    "Mixed_4c": (160, 112, 224, 24, 64, 64),
    "Mixed_4d": (128, 128, 256, 24, 64, 64),
    "Mixed_4e": (112, 144, 288, 32, 64, 64),
    "Mixed_4f": (256, 160, 320, 32, 128, 128),
    "MaxPool3d_5a": (2, 2, 2, 2),
    "Mixed_5b": (256, 160, 320, 32, 128, 128),
    "Mixed_5c": (384, 192, 384, 48, 128, 128),
}


def _pad_same(x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """TensorFlow's "SAME" padding, which puts an odd cell at the end."""
    pads: list[int] = []
    for length, k, s in zip(x.shape[2:], kernel, stride, strict=True):
        total = max(k - (length % s or s), 0)
        pads = [total // 2, total - total // 2, *pads]
    return functional.pad(x, pads)


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        x = _pad_same(x, self.conv3d.kernel_size, self.conv3d.stride)
        return self.bn(self.conv3d(x)).relu()


class _Pool(nn.Module):
    def __init__(self, frames: int, frame_stride: int, side: int, stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = (frames, side, side), (frame_stride, stride, stride)

    def forward(self, x: Tensor) -> Tensor:
        x = _pad_same(x, self.kernel, self.stride)
        return functional.max_pool3d(x, self.kernel, self.stride)


class _Mixed(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        w0, w1a, w1b, w2a, w2b, w3 = widths
        self.b0 = _Unit(inputs, w0)
        self.b1a, self.b1b = _Unit(inputs, w1a), _Unit(w1a, w1b, kernel=3)
        self.b2a, self.b2b = _Unit(inputs, w2a), _Unit(w2a, w2b, kernel=3)
        self.b3a, self.b3b = _Pool(3, 1, 3, 1), _Unit(inputs, w3)
        self.outputs = w0 + w1b + w2b + w3

    def forward(self, x: Tensor) -> Tensor:
        pairs = ((self.b1a, self.b1b), (self.b2a, self.b2b), (self.b3a, self.b3b))
        return torch.cat([self.b0(x), *(second(first(x)) for first, second in pairs)], dim=1)


class _Logits(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, 400, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3d(functional.avg_pool3d(x, (2, 7, 7), stride=1)).mean((2, 3, 4))


def inception_i3d() -> nn.Sequential:
    """From `(B, 3, T, 224, 224)` in [−1, 1], with T ≥ 9, to `(B, 400)` logits of Kinetics-400."""
    network = nn.Sequential()
    network.add_module("Conv3d_1a_7x7", _Unit(3, 64, kernel=7, stride=2))
    network.add_module("MaxPool3d_2a", _Pool(1, 1, 3, 2))
    network.add_module("Conv3d_2b_1x1", _Unit(64, 64))
    network.add_module("Conv3d_2c_3x3", _Unit(64, 192, kernel=3))
    width = 192
    for name, numbers in _STAGES.items():
        stage = _Mixed(width, numbers) if name.startswith("Mixed") else _Pool(*numbers)
        width = stage.outputs if isinstance(stage, _Mixed) else width
        network.add_module(name, stage)
    network.add_module("logits", _Logits(width))
    return network
