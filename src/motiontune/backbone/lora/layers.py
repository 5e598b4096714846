"""LoRA: y = W x + B A x on the blocks' linear layers. Any α / rank is already folded into B."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.backbone.lora.keys import LAYERS
from motiontune.backbone.wan.forward import Transformer
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.linear import apply_linear
from motiontune.randomness import initial_weight


class Layer(NamedTuple):
    block: int
    name: str
    """A key of `LAYERS`."""

    def shape(self, dimensions: Dimensions) -> tuple[int, int]:
        """Outputs and inputs."""
        width, ffn = dimensions.width, dimensions.ffn_width
        return {"ffn.0": (ffn, width), "ffn.2": (width, ffn)}.get(self.name, (width, width))

    def __str__(self) -> str:
        return f"blocks.{self.block}.{self.name}"


class Factors(NamedTuple):
    down: nn.Parameter
    """A: `(rank, inputs)`"""
    up: nn.Parameter
    """B: `(outputs, rank)`"""


def target_layers(dimensions: Dimensions, feed_forward: bool) -> list[Layer]:
    """q, k, v and o of both attentions in every block, and the feed-forward layers if asked."""
    names = [name for name in LAYERS if feed_forward or "attn" in name]
    return [Layer(block, name) for block in range(dimensions.blocks) for name in names]


@dataclass(frozen=True)
class Lora:
    """Factors in fp32, apart from any model, so that one loaded model serves many."""

    factors: Mapping[Layer, Factors]

    @classmethod
    def fresh(
        cls, dimensions: Dimensions, layers: list[Layer], rank: int, seed: int, start: Self | None
    ) -> Self:
        """A trainable LoRA that acts exactly as `start` does, or not at all without one."""
        inherited = start.factors if start else {}
        factors = {}
        for layer in sorted({*layers, *inherited}):
            outputs, inputs = layer.shape(dimensions)
            down = torch.from_numpy(initial_weight(seed, str(layer), (rank, inputs)))
            up = torch.zeros(outputs, rank)
            if old := inherited.get(layer):
                down[: len(old.down)], up[:, : len(old.down)] = old.down.data, old.up.data
            factors[layer] = Factors(nn.Parameter(down), nn.Parameter(up))
        return cls(factors)

    @property
    def rank(self) -> int:
        return max((len(factors.down) for factors in self.factors.values()), default=0)

    @property
    def parameters(self) -> dict[str, nn.Parameter]:
        """Block by block, under names that both diffusers and ComfyUI load."""
        return {
            f"diffusion_model.{layer}.lora_{letter}.weight": factor
            for layer, factors in self.factors.items()
            for letter, factor in zip("AB", factors, strict=True)
        }


@contextmanager
def with_lora(model: Transformer, lora: Lora | None) -> Iterator[None]:
    """Within this context `model` runs with `lora`, or bare, in place of any that it had."""
    factors = lora.factors if lora else {}
    before = {}
    try:
        for index, block in enumerate(model.blocks):
            for name, path in LAYERS.items():
                layer = before[block, path] = block.get_submodule(path)
                base = layer.base if isinstance(layer, LoraLinear) else layer
                own = factors.get(Layer(index, name))
                block.set_submodule(path, LoraLinear(base, own) if own else base)
        yield
    finally:
        for (block, path), layer in before.items():
            block.set_submodule(path, layer)


class LoraLinear(nn.Module):
    """B A x accumulates into W x inside the matrix product, with no pass to scale or add it."""

    def __init__(self, base: nn.Module, factors: Factors) -> None:
        super().__init__()
        self.base = base
        self.down, self.up = factors

    def forward(self, x: Tensor, values: bool = True) -> Tensor:
        rows = x.flatten(0, -2)
        low = F.linear(rows, self.down.to(x.dtype))
        output = apply_linear(self.base, rows, values)
        return output.addmm_(low, self.up.to(low.dtype).T).unflatten(0, x.shape[:-1])
