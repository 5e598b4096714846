"""Wan's transformers with random weights, and what their arithmetic could cost at best."""

import argparse
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import harness
import torch
from accelerate import init_empty_weights
from diffusers import WanTransformer3DModel
from harness import Options, Race
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.devices import pick_device, working_dtype
from motiontune.geometry import Geometry, Size, parse_size
from motiontune.linear import FrozenLinear, freeze_linear_layers

DEVICE = pick_device()
DTYPE = working_dtype(DEVICE)
ON_CPU = DEVICE.type == "cpu"
ON_CUDA = DEVICE.type == "cuda"
PROMPT_TOKENS, TEXT_WIDTH = 40, 4096


@dataclass(frozen=True)
class Shape:
    """A model, and a clip in it."""

    name: str
    blocks: int
    heads: int
    ffn_width: int
    channels: int
    geometry: Geometry
    frames: int = 17
    size: Size = (480, 832)

    def as_asked(self, options: Options) -> "Shape":
        if options.tiny:
            return replace(self, name="tiny", blocks=2, heads=1, ffn_width=64, size=(32, 64))
        return replace(self, blocks=options.blocks or self.blocks, size=options.size or self.size)

    @property
    def latents(self) -> tuple[int, ...]:
        return self.channels, *self.geometry.latent_shape(self.frames, self.size)

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.geometry.token_grid(self.frames, self.size)

    @property
    def tokens(self) -> int:
        return self.geometry.tokens(self.frames, self.size)

    def flops(self) -> tuple[float, float, float]:
        """Of one square projection, one feed-forward product, and one self-attention.

        The text and the LoRA are left out, so a share of the peak is slightly too low.
        """
        rows = 2 * self.tokens * 128 * self.heads
        return rows * 128 * self.heads, rows * self.ffn_width, 2 * rows * self.tokens

    def __str__(self) -> str:
        device = "CPU" if ON_CPU else torch.cuda.get_device_name() if ON_CUDA else DEVICE
        onednn = "" if torch.backends.mkldnn.enabled else " without oneDNN"
        clip = "×".join(map(str, (self.frames, *self.size)))
        return f"{self.name}, {self.blocks} blocks, {clip}, {device}{onednn}"


WAN_5B = Shape("5B", 30, 24, 14336, 48, Geometry(space_stride=16))
WAN_14B = Shape("14B", 40, 40, 13824, 16, Geometry(space_stride=8))


def random_transformers(shape: Shape) -> tuple[WanTransformer3DModel, WanTransformer3DModel]:
    """Ours and a stock one over the same weights, in the precision that loading gives them."""
    torch.manual_seed(0)
    with init_empty_weights(include_buffers=False):
        stock = WanTransformer3DModel(
            num_attention_heads=shape.heads,
            ffn_dim=shape.ffn_width,
            in_channels=shape.channels,
            out_channels=shape.channels,
            num_layers=shape.blocks,
        )
    weights = {}
    for name, empty in stock.named_parameters():
        exact = set(name.split(".")) & set(stock._keep_in_fp32_modules)
        weight = torch.empty_like(empty, device=DEVICE, dtype=torch.float32 if exact else DTYPE)
        bound = (empty.numel() / len(empty) if empty.ndim > 1 else len(empty)) ** -0.5
        centre = float("norm" in name and name.endswith("weight"))
        weights[name] = weight.uniform_(centre - bound, centre + bound)
    stock.load_state_dict(weights, assign=True)
    stock.to(DEVICE).eval().requires_grad_(False)
    ours = copy.deepcopy(stock, {id(weight): weight for weight in stock.parameters()})
    freeze_linear_layers(ours)
    return ours, stock


def padded(states: Tensor) -> Tensor:
    """A prompt as diffusers takes it, `(1, 512, width)`."""
    return F.pad(states, (0, 0, 0, 512 - len(states)))[None].to(DTYPE)


def parser(about: str | None, cpu_blocks: int) -> argparse.ArgumentParser:
    found = harness.parser(about)
    found.add_argument("--blocks", type=int, default=cpu_blocks if ON_CPU else None)
    found.add_argument("--size", type=parse_size)
    found.add_argument("--no-onednn", action="store_true", help="multiply as the baseline does")
    return found


def start_race(options: Options) -> Race:
    """On a GPU an untimed round compiles. Two sound computations in bf16 differ by percents."""
    peak = _matmul_peak(options)
    torch.backends.mkldnn.enabled = not options.no_onednn
    memory = gpu_memory if ON_CUDA else harness.host_memory
    tolerance = 1e-4 if torch.float32 == DTYPE else 0.1
    wait = torch.get_device_module(DEVICE).synchronize
    return Race(options, tolerance, memory, not ON_CPU, peak, wait, lambda x: x.numpy(force=True))


def _matmul_peak(options: Options) -> float:
    """The best rate of torch's default backend and of oneDNN, on square products."""
    torch.backends.mkldnn.enabled, best = True, 0.0
    for width in (64,) if options.tiny else (768, 1024, 2048) if ON_CPU else (4096, 8192):
        layer = nn.Linear(width, width, bias=False, device=DEVICE, dtype=DTYPE)
        x, repeats = torch.randn_like(layer.weight), 1 if ON_CPU else 20
        for multiply in [partial(F.linear, weight=layer.weight), FrozenLinear(layer)] * 5:
            start = harness.clock(options)
            for _ in range(repeats):
                product = multiply(x)
            product[0, 0].item()  # waits for an accelerator
            best = max(best, repeats * 2 * width**3 / max(harness.clock(options) - start, 1e-9))
    return best


@contextmanager
def gpu_memory() -> Iterator[list[int]]:
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before, growth = torch.cuda.memory_allocated(), []
    yield growth
    growth.append(torch.cuda.max_memory_allocated() - before)
