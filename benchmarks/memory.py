"""The memory and the time that the planner expects of a `full` step, against what one takes."""

import gc
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial

import harness
import psutil
import torch
from harness import Options
from random_wan import (
    DEVICE,
    ON_CPU,
    WAN_5B,
    WAN_14B,
    Shape,
    gpu_memory,
    parser,
    random_transformers,
)
from train_step import full_objective, random_adapter, random_batch

from motiontune.backbone.lora.layers import with_lora
from motiontune.backbone.pipeline import sampling_bytes
from motiontune.backbone.runtime.compiling import compiled
from motiontune.backbone.runtime.offload import WeightOffloader
from motiontune.backbone.runtime.stored_weights import store_blocks
from motiontune.backbone.wan.forward import Transformer, forward, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.devices import footprint
from motiontune.training.average import Average
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.duration import seconds_per_clip
from motiontune.training.step import accumulate

MODELS = {
    "1.3B": replace(WAN_14B, name="1.3B", blocks=30, heads=12, ffn_width=8960),
    "5B": WAN_5B,
    "14B": WAN_14B,
}
CASES = ["plain", "checkpointed", "fp8", "fp8-checkpointed", "sample"]
CASES += [] if ON_CPU else ["offloaded-checkpointed", "compiled"]
TOLERANCE = 0.15

growth = harness.host_memory if ON_CPU else gpu_memory


@dataclass(frozen=True)
class Row:
    case: str
    setting: str
    planned_bytes: int
    measured_bytes: int
    """The whole process, or on a GPU its tensors and its context."""
    planned_step_bytes: int
    measured_step_bytes: int
    """What the work adds. On a CPU this includes the heap's slack, and the planned bytes do not."""
    planned_seconds: float | None
    measured_seconds: float

    def __str__(self) -> str:
        def against(planned: int, measured: int) -> str:
            error = planned / max(measured, 1) - 1
            return f"{planned / 2**30:.2f} GiB against {measured / 2**30:.2f} ({error:+.0%})"

        seconds = f"{self.planned_seconds:.3g} s against " if self.planned_seconds else ""
        return (
            f"{self.case} ({self.setting}), planned against measured\n"
            f"  peak {against(self.planned_bytes, self.measured_bytes)}; the step alone "
            f"{against(self.planned_step_bytes, self.measured_step_bytes)}; "
            f"{seconds}{self.measured_seconds:.3g} s"
        )


def train(model: Transformer, shape: Shape, recomputed: int) -> None:
    """One clip's gradient, with all that the loop holds meanwhile."""
    adapter = random_adapter(Dimensions.of(model.config))
    optimiser = torch.optim.AdamW(adapter.parameters.values(), fused=True)
    for parameter in adapter.parameters.values():
        parameter.grad = torch.zeros_like(parameter)
    optimiser.step()
    optimiser.zero_grad()
    average = Average(adapter.parameters)
    objective = full_objective(model, adapter)
    with with_lora(model, adapter.lora):
        flat, _ = accumulate(objective, [random_batch(shape)], 1, recomputed)
    average.update(1)
    flat[0].item()  # waits for an accelerator


@torch.no_grad()
def sample(model: Transformer, shape: Shape) -> None:
    """Both guidance passes of one step."""
    batch = random_batch(shape)
    text = read_text(model, 2 * batch.conditions.texts)
    forward(model, batch.latents, batch.sigma, text).velocity.sum().item()


def held_bytes() -> int:
    if ON_CPU:
        return psutil.Process().memory_info().rss
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return total - free


def row(case: str, shape: Shape, options: Options) -> Row:
    model = random_transformers(shape)[0].cpu()
    sizes, loading = Dimensions.of(model.config), held_bytes()
    trainable = sum(each.numel() for each in random_adapter(sizes).parameters.values())
    cost = StepCost(sizes, DEVICE, model.num_parameters(), trainable, shape.tokens, clips=1)
    cost = replace(cost, fp8="fp8" in case, offloaded=shape.blocks // 2 * ("offloaded" in case))
    recomputed, clock = shape.blocks * ("checkpointed" in case), partial(harness.clock, options)
    store_blocks(model, cost.fp8)
    residence = WeightOffloader([model], DEVICE)
    residence.offload(cost.offloaded)
    residence.bring(0)

    if case == "sample":
        work, seconds = partial(sample, model, shape), None
        step = sampling_bytes(sizes, DEVICE, 2 * shape.tokens)
        peak = footprint(DEVICE, sum(each.nbytes for each in model.parameters()), step)
    else:
        work = partial(train, model, shape, recomputed)
        tap = max(shape.blocks // 2, 1)
        seconds = seconds_per_clip(cost, recomputed, tap, "compiled" in case, clock)
        step, peak = cost.step_bytes(recomputed), cost.peak_bytes(recomputed)
    work = compiled("compiled" in case)(work)
    if not ON_CPU:
        work()  # loads the kernels
    with growth() as grown:
        before, start = held_bytes(), clock()
        work()
        took = clock() - start
    return Row(
        case, str(shape), peak, max(loading, before + grown[0]), step, grown[0], seconds, took
    )


def rows(options: Options) -> Iterator[Row]:
    shape = replace(MODELS[options.model], frames=options.frames).as_asked(options)
    for case in options.cases:
        yield row(case, shape, options)
        gc.collect()


if __name__ == "__main__":
    arguments = parser(__doc__, cpu_blocks=4)
    arguments.add_argument("--model", choices=MODELS, default="5B")
    arguments.add_argument("--frames", type=int, default=17)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    asked = arguments.parse_args()
    if ON_CPU:  # pays for lazy imports
        list(rows(Options(**vars(asked) | {"tiny": True})))
    found = list(rows(asked))
    document = json.dumps({"rows": [asdict(each) for each in found]}, indent=2)
    print(document if asked.json else "\n".join(map(str, found)))
    low = [
        each.case for each in found if each.planned_bytes < (1 - TOLERANCE) * each.measured_bytes
    ]
    if low:
        raise SystemExit(f"The plan is too low in: {', '.join(low)}.")
