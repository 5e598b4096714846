"""Timing ours and a baseline in turn, on a model of the 5B's width with random weights."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass

import torch
from diffusers import WanTransformer3DModel

from motiontune.devices import pick_device, working_dtype

DEVICE = pick_device()
LATENT_SHAPE = (48, 5, 30, 52)
"""17×480×832 on the 5B, which is 1,950 tokens."""
PROMPT_TOKENS = 40


@dataclass(frozen=True)
class Row:
    case: str
    baseline: str
    ours_seconds: float
    baseline_seconds: float
    ratio: float
    ratio_range: tuple[float, float]
    """The least and the greatest ratio of one round."""
    difference: float
    """Between the two results, relative to the baseline's norm."""


def random_transformer(blocks: int) -> WanTransformer3DModel:
    """The 5B's transformer, with as many blocks as asked and the precision that loading gives."""
    torch.manual_seed(0)
    with DEVICE:
        model = WanTransformer3DModel(
            num_attention_heads=24,
            ffn_dim=14336,
            in_channels=48,
            out_channels=48,
            num_layers=blocks,
        )
    for name, parameter in model.named_parameters():
        if not set(name.split(".")) & set(model._keep_in_fp32_modules):
            parameter.data = parameter.data.to(working_dtype(DEVICE))
    return model.requires_grad_(False)


def race(
    case: str,
    description: str,
    ours: Callable[[], torch.Tensor],
    baseline: Callable[[], torch.Tensor],
    rounds: int,
) -> Row:
    """Each side returns its result, which must agree. An untimed round comes first."""
    own, expected = ours().float(), baseline().float()
    difference = ((own - expected).norm() / expected.norm()).item()
    if not difference < (1e-3 if DEVICE.type == "cpu" else 5e-2):
        raise SystemExit(f"{case}: the results differ by {difference:.2g}.")
    times = [(_seconds(ours), _seconds(baseline)) for _ in range(rounds)]
    fast, slow = (statistics.median(side) for side in zip(*times, strict=True))
    ratios = [other / one for one, other in times]
    return Row(case, description, fast, slow, slow / fast, (min(ratios), max(ratios)), difference)


def main(about: str | None, rows: Callable[[int, int], Iterable[Row]]) -> None:
    """`rows` takes the numbers of blocks and of rounds."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--blocks", type=int, default=2 if DEVICE.type == "cpu" else 30)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    found = list(rows(options.blocks, options.rounds))
    if options.json:
        print(json.dumps({"rows": [asdict(row) for row in found]}, indent=2))
        return
    for row in found:
        least, most = row.ratio_range
        print(
            f"{row.case}: {row.ours_seconds:.2f} s against {row.baseline_seconds:.2f} s for "
            f"{row.baseline}, {row.ratio:.2f}× ({least:.2f} to {most:.2f})"
        )


def _seconds(work: Callable[[], torch.Tensor]) -> float:
    start = time.perf_counter()
    work().flatten()[0].item()  # waits for an accelerator
    return time.perf_counter() - start
