"""The gradient of one `full` step, against the same method on stock diffusers and PEFT."""

from collections.abc import Iterator
from functools import partial

import torch
from diffusers import WanTransformer3DModel
from harness import DEVICE, LATENT_SHAPE, PROMPT_TOKENS, Row, main, race, random_transformer
from peft import LoraConfig
from torch import Tensor
from torch.nn import functional as F

from motiontune.backbone.checkpoint import Dimensions
from motiontune.backbone.lora import LAYERS, Lora, target_layers, with_lora
from motiontune.data.batches import Batch
from motiontune.devices import free_memory
from motiontune.flow import add_noise, flow_loss
from motiontune.surgery import project
from motiontune.tracks.adapter import Adapter
from motiontune.tracks.losses import track_loss, visibility_loss
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.objective import Supervision, TrackObjective
from motiontune.training.cost import StepCost
from motiontune.training.step import micro_gradient

RANK = 8
GRID = (5, 15, 26)


class Stock:
    """As a careful user would write it: one timestep, and autocast on an accelerator."""

    def __init__(self, model: WanTransformer3DModel, adapter: Adapter) -> None:
        self.model, self.adapter, self.lora = model, adapter, []
        targets = ["to_q", "to_k", "to_v", "to_out.0"]
        model.add_adapter(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=targets))
        for (block, name), factors in adapter.lora.factors.items():
            layer = model.blocks[block].get_submodule(LAYERS[name])
            layer.lora_A.default.weight, layer.lora_B.default.weight = factors
            self.lora += factors
        model.blocks[adapter.after].register_forward_pre_hook(self._tap)

    def _tap(self, _: object, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        self.tapped = inputs[0] + self.adapter.feedback(inputs[0])
        return self.tapped, *inputs[1:]

    def gradient(self, batch: Batch, checkpointed: bool) -> Tensor:
        model, labels, dtype = self.model, batch.labels, self.model.proj_out.weight.dtype
        model.enable_gradient_checkpointing()
        if not checkpointed:
            model.disable_gradient_checkpointing()
        text = F.pad(batch.texts[0], (0, 0, 0, 512 - PROMPT_TOKENS))[None].to(dtype)
        noised = add_noise(batch.latents, batch.noise, batch.sigma).to(dtype)
        with torch.autocast(DEVICE.type, dtype, enabled=DEVICE.type != "cpu"):
            velocity = model(noised, 1000 * batch.sigma[:, 0], text).sample
        moved, seen = self.adapter.head(self.tapped.unflatten(1, GRID)[:, :-1])
        tracks = track_loss(moved, labels["displacement"], labels["confidence"])
        structure = 0.10 * tracks + 0.05 * visibility_loss(seen, labels["confidence"])

        def flat(loss: Tensor) -> Tensor:
            parameters = [*self.lora, *self.adapter.private.values()]
            parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
            return torch.cat([part.flatten() for part in parts])

        primary = flat(flow_loss(velocity, batch.latents, batch.noise, batch.sigma).mean())
        auxiliary, shared = flat(structure.mean()), sum(factor.numel() for factor in self.lora)
        auxiliary[:shared] = project(auxiliary[:shared], primary[:shared])
        return primary + auxiliary


def random_batch() -> Batch:
    with DEVICE:
        latents, noise = torch.randn(2, 1, *LATENT_SHAPE)
        hops = (1, GRID[0] - 1, *GRID[1:])
        labels = {
            "displacement": torch.randn(*hops, 2),
            "confidence": torch.rand(hops),
            "valid": torch.tensor([True]),
        }
        sigma, text = torch.full((1, GRID[0]), 0.7), torch.randn(PROMPT_TOKENS, 4096)
    return Batch(["random"], latents, noise, sigma, [text], labels)


def rows(blocks: int, rounds: int) -> Iterator[Row]:
    model, batch = random_transformer(blocks), random_batch()
    sizes = Dimensions.of(model.config)
    lora = Lora.fresh(sizes, target_layers(sizes, feed_forward=False), RANK, 0, None)
    adapter = Adapter(lora, Head(sizes.width), Feedback(sizes.width), blocks // 2).to(DEVICE)
    for parameter in adapter.parameters.values():  # as if part-way through training
        parameter.data += 0.01 * torch.randn_like(parameter)
    objective = TrackObjective(model, adapter, None, Supervision())
    stock = Stock(random_transformer(blocks), adapter)

    def ours(checkpoints: int) -> Tensor:
        with with_lora(model, lora):
            return micro_gradient(objective, batch, checkpoints)[0]

    cost = StepCost(sizes, DEVICE, frozen=0, trainable=0, tokens=torch.Size(GRID).numel(), clips=1)
    planned = cost.fewest_checkpoints(free_memory(DEVICE))
    cases = {
        "as-run": (blocks if planned is None else planned, True),
        "no-checkpoints": (0, False),
        "all-checkpoints": (blocks, True),
    }
    for case, (checkpoints, checkpointed) in cases.items():
        baseline = "diffusers + PEFT" + ", checkpointed" * checkpointed
        sides = partial(ours, checkpoints), partial(stock.gradient, batch, checkpointed)
        yield race(case, baseline, *sides, rounds)


if __name__ == "__main__":
    main(__doc__, rows)
