"""At the real widths, on the meta device, where tensors have sizes and no values."""

import weakref
from dataclasses import replace

import pytest
import torch
from diffusers import WanTransformer3DModel
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.lora.layers import Lora, target_layers, with_lora
from motiontune.backbone.pipeline import sampling_bytes
from motiontune.backbone.runtime.stored_weights import store_blocks
from motiontune.backbone.wan.forward import forward, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.data.batches import Batch
from motiontune.devices import working_dtype
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import FlowObjective
from motiontune.linear import freeze_linear_layers
from motiontune.surgery import project
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.terms import TrackTerm
from motiontune.training.memory.cost import StepCost
from motiontune.training.step import micro_gradient

TOKENS = 1950
MODELS = {"5B": Dimensions(3, 3072, 14336, 24), "14B": Dimensions(3, 5120, 13824, 40)}


class LiveTensors(TorchDispatchMode):
    """The most bytes that the tensors made within it hold at once."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakSet(), 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        def storages(values):
            return {x.untyped_storage() for x in tree_leaves(values) if isinstance(x, torch.Tensor)}

        result = operator(*args, **(kwargs or {}))
        if new := storages(result) - storages((args, kwargs)):
            self.live |= new
            self.peak = max(self.peak, sum(storage.nbytes() for storage in self.live))
        return result


@pytest.fixture(autouse=True)
def fused_attention(monkeypatch):
    """The meta device's own would keep the attention weights, as no CPU or NVIDIA GPU does."""
    fused = torch._scaled_dot_product_flash_attention_for_cpu
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *x, **mask: fused(*x, **mask)[0])


def empty_model(sizes, device):
    with torch.device("meta"):
        model = WanTransformer3DModel(
            num_attention_heads=sizes.heads, ffn_dim=sizes.ffn_width, num_layers=sizes.blocks
        ).requires_grad_(False)
    for module in model.modules():  # as loading does it: these narrow, and the rest in fp32
        if isinstance(module, torch.nn.Linear | torch.nn.Conv3d | torch.nn.RMSNorm):
            module.to(working_dtype(device))
    model.condition_embedder.time_embedder.float()
    freeze_linear_layers(model)
    return model


def empty_batch():
    labels = {"valid": torch.tensor(True)}
    with torch.device("meta"):
        latents, noise = torch.empty(2, 1, 16, 5, 30, 52)
        labels["displacement"] = torch.empty(1, 4, 15, 26, 2)
        labels["confidence"] = torch.empty(1, 4, 15, 26)
        return Batch(
            ["a"], latents, noise, torch.empty(1, 5), Conditions([torch.empty(40, 4096)]), labels
        )


def step_tensors(cost, recomputed):
    sizes, batch = cost.dimensions, empty_batch()
    model = empty_model(sizes, cost.device)
    store_blocks(model, cost.fp8)
    lora = Lora.fresh(sizes, target_layers(sizes, cost.feed_forward), 1, 0, None)
    head = Head(sizes.width)
    adapter = Adapter(lora, {"head": head, "feedback": Feedback(sizes.width)}, after=2)
    for parameter in adapter.parameters.values():
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(parameter.to("meta")))
    with with_lora(model, lora), LiveTensors() as tensors:
        micro_gradient(
            FlowObjective(model, adapter, None, [TrackTerm(head, 0.10, 0.05)], project),
            batch,
            recomputed,
        )
    return tensors.peak


def sampling_tensors(sizes, device):
    model, batch = empty_model(sizes, device), empty_batch()
    with torch.no_grad(), LiveTensors() as tensors:
        forward(model, batch.latents, batch.sigma, read_text(model, 2 * batch.conditions.texts))
    return tensors.peak


@pytest.mark.parametrize(
    ("name", "device", "recomputed", "choices"),
    [
        ("5B", "cpu", 0, {}),
        ("5B", "cuda", 2, {"feed_forward": True}),
        ("14B", "cuda", 3, {}),
    ],
)
def test_a_step_is_planned_within_a_tenth_of_its_tensors(name, device, recomputed, choices):
    cost = StepCost(MODELS[name], torch.device(device), 0, 0, TOKENS, clips=1, **choices)
    assert cost.step_bytes(recomputed) == pytest.approx(step_tensors(cost, recomputed), rel=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_sampling_is_planned_within_a_tenth_of_its_tensors(name):
    sizes, device = MODELS[name], torch.device("cuda")
    expected = pytest.approx(sampling_tensors(sizes, device), rel=0.1)
    assert sampling_bytes(sizes, device, 2 * TOKENS) == expected


def test_fp8_is_planned_to_save_what_it_saves():
    def held():
        return sum(tensor.nbytes for tensor in model.state_dict().values())

    model = empty_model(MODELS["5B"], torch.device("cuda"))
    cost = StepCost(MODELS["5B"], torch.device("cuda"), model.num_parameters(), 0, TOKENS, clips=1)
    before = held()
    store_blocks(model, fp8=True)
    exact, rounded = (
        each.peak_bytes(0) - each.step_bytes(0) for each in (cost, replace(cost, fp8=True))
    )
    assert exact - rounded == pytest.approx(before - held(), rel=0.01)


def test_only_as_many_blocks_are_checkpointed_as_the_budget_demands():
    cost = StepCost(
        Dimensions(30, 3072, 14336, 24), torch.device("cuda"), 5 * 10**9, 10**7, 1950, 1
    )
    for budget in range(10 * 2**30, 24 * 2**30, 2**27):
        fitting = (count for count in range(31) if cost.peak_bytes(count) <= budget)
        assert cost.fewest_recomputed(budget) == next(fitting, None)
