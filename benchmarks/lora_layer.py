"""Our LoRA layer against PEFT's, forwards and backwards, on the same weights.

python benchmarks/lora_layer.py
"""

import statistics
import time
from collections.abc import Callable

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import nn

from motiontune.backbone.lora.layers import Factors, LoraLinear
from motiontune.devices import pick_device, working_dtype

CASES = {"built-in, 16 clips": (1280, 160), "1.3B": (1950, 1536), "5B": (1950, 3072)}
RANK = 8


def step(layer: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> float:
    start = time.perf_counter()
    torch.autograd.backward(layer(x), x.detach())
    x.grad.flatten()[0].item()  # waits for an accelerator
    return time.perf_counter() - start


def main() -> None:
    device = pick_device()
    for case, (tokens, width) in CASES.items():
        base = nn.Linear(width, width, device=device, dtype=working_dtype(device))
        config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules=["0"], init_lora_weights=False)
        peft = inject_adapter_in_model(config, nn.Sequential(base))[0]
        down, up = (factor.default.float().weight for factor in (peft.lora_A, peft.lora_B))
        ours = LoraLinear(base, Factors(down, up))
        x = torch.randn(1, tokens, width).to(base.weight).requires_grad_()
        torch.testing.assert_close(ours(x), peft(x), atol=0.05, rtol=0.02)

        rounds = [(step(ours, x), step(peft, x)) for _ in range(200 if width < 1000 else 9)]
        own, other = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"{case}: ours {own * 1e3:.2f} ms, PEFT {other * 1e3:.2f} ms, {other / own:.2f}×")


if __name__ == "__main__":
    main()
