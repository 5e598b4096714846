"""The gradient of one `full` step on one clip, against the same method on diffusers and PEFT."""

import gc
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from diffusers import WanTransformer3DModel
from harness import Options, Race, Row, main
from peft import LoraConfig
from random_wan import (
    DEVICE,
    DTYPE,
    ON_CPU,
    ON_CUDA,
    PROMPT_TOKENS,
    TEXT_WIDTH,
    WAN_5B,
    WAN_14B,
    Shape,
    padded,
    parser,
    random_transformers,
    start_race,
)
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.lora.layers import LAYERS, Lora, target_layers, with_lora
from motiontune.backbone.runtime.compiling import compiled
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.data.batches import Batch
from motiontune.devices import free_memory
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import FlowObjective
from motiontune.flow import flow_loss
from motiontune.surgery import project
from motiontune.tracks.losses import track_loss, visibility_loss
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.terms import TrackTerm
from motiontune.training.memory.cost import StepCost
from motiontune.training.step import micro_gradient

RANK = 8
CASES = {
    "as-run": WAN_5B,
    "no-checkpoints": WAN_5B,
    "equal-memory": replace(WAN_5B if ON_CPU else WAN_14B, frames=49),
}
if ON_CUDA:
    CASES |= {"short-run": WAN_5B, "full-size": replace(WAN_5B, frames=121, size=(704, 1280))}


class Stock:
    """As a careful user would write it: one timestep, and autocast on an accelerator.

    The tap lies outside the checkpoints, so the auxiliary gradient recomputes no block above it.
    """

    def __init__(self, model: WanTransformer3DModel, adapter: Adapter, checkpointed: bool) -> None:
        self.model, self.adapter, self.checkpointed, self.lora = model, adapter, checkpointed, []
        targets = ["to_q", "to_k", "to_v", "to_out.0"]
        model.add_adapter(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=targets))
        for (block, name), factors in adapter.lora.factors.items():
            layer = model.blocks[block].get_submodule(LAYERS[name])
            layer.lora_A.default.weight, layer.lora_B.default.weight = factors
            self.lora += factors
        model.enable_gradient_checkpointing(self._run_block)

    def _run_block(self, block: Any, *inputs: Any) -> Tensor:
        h = checkpoint(block, *inputs, use_reentrant=False) if self.checkpointed else block(*inputs)
        if block is self.model.blocks[self.adapter.after - 1]:
            with torch.autocast(DEVICE.type, enabled=False):
                h = self.tapped = h + self.adapter.addition(h)
        return h

    def gradient(self, batch: Batch) -> Tensor:
        noised, [text] = batch.noised().to(DTYPE), batch.conditions.texts
        with torch.autocast(DEVICE.type, DTYPE, enabled=torch.float32 != DTYPE):
            velocity = self.model(noised, 1000 * batch.sigma[:, 0], padded(text)).sample
        confidence, tokens = batch.labels["confidence"], vars(self).pop("tapped")
        head = self.adapter.modules["head"]
        moved, seen = head(tokens.unflatten(1, (-1, *confidence.shape[2:]))[:, :-1])
        tracks = track_loss(moved, batch.labels["displacement"], confidence)
        structure = 0.10 * tracks + 0.05 * visibility_loss(seen, confidence)

        def flat(loss: Tensor, retain: bool) -> Tensor:
            weights = [*self.lora, *self.adapter.private.values()]
            parts = torch.autograd.grad(loss, weights, retain_graph=retain, materialize_grads=True)
            return torch.cat([part.flatten() for part in parts])

        auxiliary, shared = flat(structure.mean(), True), sum(each.numel() for each in self.lora)
        primary = flat(flow_loss(velocity, batch.latents, batch.noise, batch.sigma).mean(), False)
        auxiliary[:shared] = project(auxiliary[:shared], primary[:shared])
        return primary + auxiliary


def random_batch(shape: Shape) -> Batch:
    with DEVICE:
        latents, noise = torch.randn(2, 1, *shape.latents)
        hops = (1, shape.grid[0] - 1, *shape.grid[1:])
        labels = {
            "displacement": torch.randn(*hops, 2),
            "confidence": torch.rand(hops),
            "valid": torch.tensor([True]),
        }
        sigma, text = torch.full((1, shape.grid[0]), 0.7), torch.randn(PROMPT_TOKENS, TEXT_WIDTH)
    on_host = {"valid": labels["valid"].cpu()}
    return Batch(["random"], latents, noise, sigma, Conditions([text]), labels, host_labels=on_host)


def random_adapter(sizes: Dimensions) -> Adapter:
    """As if part-way through training, with the tap half-way up."""
    lora = Lora.fresh(sizes, target_layers(sizes, feed_forward=False), RANK, 0, None)
    modules = {"head": Head(sizes.width), "feedback": Feedback(sizes.width)}
    adapter = Adapter(lora, modules, max(sizes.blocks // 2, 1))
    for parameter in adapter.parameters.values():
        parameter.data += 0.01 * torch.randn_like(parameter)
    return adapter.to(DEVICE)


def full_objective(model: WanTransformer3DModel, adapter: Adapter) -> FlowObjective:
    tracks = TrackTerm(adapter.modules["head"], 0.10, 0.05, adapter.modules["feedback"])
    return FlowObjective(model, adapter, None, [tracks], project)


def planned_checkpoints(sizes: Dimensions, shape: Shape) -> int:
    """The weights are in memory already, so they are not counted again."""
    cost = StepCost(sizes, DEVICE, frozen=0, trainable=0, tokens=shape.tokens, clips=1)
    planned = cost.fewest_recomputed(free_memory(DEVICE))
    return sizes.blocks if planned is None else planned


def step_flops(shape: Shape, checkpoints: int, crossed: list[int]) -> float:
    """`crossed` holds, for each gradient, how many blocks it goes through."""
    projection, feed, attention = shape.flops()
    forward = 6 * projection + 2 * feed + attention
    # The first block's input needs no gradient, which spares three products.
    backward = sum(blocks * (forward + attention) - 3 * projection for blocks in crossed)
    return shape.blocks * forward + checkpoints * (forward - feed) + backward


def row(race: Race, case: str, shape: Shape) -> Row:
    model, stock_model = random_transformers(shape)
    sizes, batch = Dimensions.of(model.config), random_batch(shape)
    adapter = random_adapter(sizes)
    objective = full_objective(model, adapter)
    stock = Stock(stock_model, adapter, checkpointed=case != "no-checkpoints")
    forced = {"no-checkpoints": 0, "equal-memory": shape.blocks}
    checkpoints = forced.get(case, planned_checkpoints(sizes, shape))
    with with_lora(model, adapter.lora), compiled(ON_CUDA and case != "short-run"):
        return race.run(
            case,
            "diffusers + PEFT, checkpointed" if stock.checkpointed else "diffusers + PEFT",
            f"{shape}, {checkpoints} of ours checkpointed",
            lambda: micro_gradient(objective, batch, checkpoints)[0],
            lambda: stock.gradient(batch),
            step_flops(shape, checkpoints, [shape.blocks, adapter.after]),
            splits=[sum(factor.numel() for factor in stock.lora)],  # the head's gradient is larger
        )


def rows(options: Options) -> Iterator[Row]:
    race = start_race(options)
    for case in options.cases:
        yield row(race, case, CASES[case].as_asked(options))
        gc.collect()  # the stock model and its hook hold each other


if __name__ == "__main__":
    arguments = parser(__doc__, cpu_blocks=2)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    main(arguments.parse_args(), rows, warm_up=ON_CPU)
