"""Frozen networks that turn a video into a grid of features, with a gradient to the pixels."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.files.cache import Key
from motiontune.files.storage import file_digest
from motiontune.geometry import Size, evenly_spaced
from motiontune.linear import freeze_linear_layers
from motiontune.perception.encoders import Vjepa2
from motiontune.settings import choose
from motiontune.video.display import Pixels

VERSION = 2
LAYER = 8
"""How many of V-JEPA2's 24 layers are run. More cost more, and tell directions apart no better."""
SMALL_WEIGHTS = Path(__file__).parents[1] / "builtin/editor/reader.safetensors"

_PATCH = 16
_LARGEST_SIDE = 256
_VJEPA2_GRID = 4
"""Cells on a side. The grid is coarse, since a demonstration never lines up with the source."""


class BehaviourReader(ABC):
    """Any video is first brought to `frames` evenly spaced frames, squeezed to a square."""

    name: ClassVar[str]
    channels: ClassVar[int]
    sees_appearance: ClassVar[bool]
    """Whether its features show how things look, as well as where they are."""

    def __init__(self, frames: int, side: int, device: torch.device) -> None:
        self.frames, self.side, self.device = frames, side, device

    def __call__(self, videos: Tensor | Pixels) -> Tensor:
        """`(B, T, H, W, 3)`, from 0 to 255, to `(B, frames / 2, h, w, C)`, with h = w."""
        chosen = videos[:, evenly_spaced(videos.shape[1], self.frames)]
        pixels = torch.as_tensor(chosen, device=self.device).flatten(0, 1).movedim(-1, 1) / 255
        if pixels.shape[2:] != (self.side, self.side):
            pixels = F.interpolate(pixels, self.side, mode="bilinear", antialias=True)
        mean, deviation = pixels.new_tensor([Vjepa2.mean, Vjepa2.deviation])[..., None, None]
        return self._features(((pixels - mean) / deviation).unflatten(0, (-1, self.frames)))

    @property
    def gradient_bytes(self) -> int:
        """Roughly what a gradient through one video holds: 18 fp32 vectors a token and layer."""
        return self.frames // 2 * (self.side // _PATCH) ** 2 * self.channels * LAYER * 18 * 4

    @property
    def key(self) -> Key:
        """All that shapes the features, for a cache key."""
        shape = {"frames": self.frames, "side": self.side}
        return {"reader": self.name, "weights": self.fingerprint, "version": VERSION, **shape}

    @cached_property
    def fingerprint(self) -> str:
        return self._hash_weights()

    @abstractmethod
    def _hash_weights(self) -> str: ...

    @abstractmethod
    def _features(self, pixels: Tensor) -> Tensor:
        """From normalised `(B, frames, 3, side, side)`."""


class Vjepa2Reader(BehaviourReader):
    """The patch tokens after V-JEPA2's eighth layer, averaged down to 4 × 4."""

    name = "vjepa2"
    channels = 1024
    sees_appearance = True
    _encoder: Any = None

    def _hash_weights(self) -> str:
        return Vjepa2.weights.fingerprint()

    def _features(self, pixels: Tensor) -> Tensor:
        return pool(self._patches(pixels), _VJEPA2_GRID)

    def _patches(self, pixels: Tensor) -> Tensor:
        if self._encoder is None:
            self._encoder = self._load_encoder()
        tokens = self._encoder(pixels).last_hidden_state
        return tokens.unflatten(1, (self.frames // 2, self.side // _PATCH, -1))

    def _load_encoder(self) -> Any:
        from transformers import VJEPA2Model

        # Unless crop_size is the size of the input, the model gets its tokens' positions wrong.
        folder = Vjepa2.weights.locate()
        model = Vjepa2.weights.load_transformers_model(folder, VJEPA2Model, crop_size=self.side)
        encoder = model.encoder
        encoder.layer = encoder.layer[:LAYER]
        freeze_linear_layers(encoder.requires_grad_(False))
        return encoder.to(self.device).eval()


class SmallReader(BehaviourReader):
    """Distilled from `Vjepa2Reader` on the simulated world. It ships in the package."""

    name = "small"
    channels = 24
    sees_appearance = False

    def __init__(self, device: torch.device, network: nn.Module | None = None) -> None:
        super().__init__(16, 64, device)
        if network is None:
            network = small_network().requires_grad_(False)
            network.load_state_dict(safetensors.torch.load_file(SMALL_WEIGHTS))
        self._network = network.to(device)

    def _hash_weights(self) -> str:
        return file_digest(SMALL_WEIGHTS)

    def _features(self, pixels: Tensor) -> Tensor:
        return self._network(pixels.transpose(1, 2)).movedim(1, -1)


READERS = (Vjepa2Reader.name, SmallReader.name)


def small_network() -> nn.Module:
    """`(B, 3, 16, 64, 64)` to `(B, 24, 8, 8, 8)`: V-JEPA2's grid for the clip at twice its size."""
    hidden = [
        nn.Conv3d(3, 48, (2, 4, 4), (2, 4, 4)),
        nn.Conv3d(48, 64, (1, 4, 4), (1, 2, 2), (0, 1, 1)),
        nn.Conv3d(64, 64, (1, 3, 3), padding=(0, 1, 1)),
    ]
    layers = (part for layer in hidden for part in (layer, nn.SiLU()))
    return nn.Sequential(*layers, nn.Conv3d(64, SmallReader.channels, 1))


def open_reader(name: str, frames: int, size: Size, device: torch.device) -> BehaviourReader:
    """The reader of that name, for videos of about this length and size."""
    if choose("reader", name, READERS) == SmallReader.name:
        return SmallReader(device)
    side = min(_LARGEST_SIDE, max(min(size) // _PATCH, 4) * _PATCH)
    return Vjepa2Reader(16 if frames < 32 else 32, side, device)


def pool(features: Tensor, cells: int) -> Tensor:
    """`(B, S, h, w, C)`, averaged down to at most `cells` on a side."""
    if features.shape[2] <= cells:
        return features
    pooled = F.adaptive_avg_pool2d(features.flatten(0, 1).movedim(-1, 1), cells)
    return pooled.movedim(1, -1).unflatten(0, features.shape[:2])
