import pytest
import torch
from diffusers import WanTransformer3DModel

from motiontune.backbone.checkpoint import Dimensions
from motiontune.backbone.forward import forward, read_text
from motiontune.backbone.lora import Lora, target_layers, with_lora
from motiontune.training.cost import StepCost


def kept_for_backward(blocks, dtype):
    sizes = {"num_attention_heads": 2, "ffn_dim": 1024, "text_dim": 8, "num_layers": blocks}
    model = WanTransformer3DModel(**sizes).requires_grad_(False)
    for module in model.modules():  # as loading does it: these in `dtype`, and the rest in fp32
        if isinstance(module, torch.nn.Linear | torch.nn.Conv3d | torch.nn.RMSNorm):
            module.to(dtype)
    model.condition_embedder.time_embedder.float()
    dimensions = Dimensions.of(model.config)
    lora = Lora.fresh(dimensions, target_layers(dimensions, feed_forward=False), 8, 0, None)
    weights = {p.data_ptr() for p in [*model.parameters(), *lora.parameters.values()]}
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with with_lora(model, lora), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        text = read_text(model, [torch.randn(4, 8)])
        forward(model, torch.randn(1, 16, 4, 16, 16), torch.tensor([[0.5]]), text)
    return sum(size for pointer, size in storages.items() if pointer not in weights)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_blocks_memory_is_within_a_tenth_of_what_autograd_keeps(dtype, monkeypatch):
    monkeypatch.setattr("motiontune.training.cost.working_dtype", lambda device: dtype)
    cost = StepCost(Dimensions(2, 256, 1024, 2), torch.device("cpu"), 0, 0, tokens=256, clips=1)
    assert cost.block_bytes == pytest.approx(
        kept_for_backward(3, dtype) - kept_for_backward(2, dtype), rel=0.1
    )


def test_only_as_many_blocks_are_checkpointed_as_the_budget_demands():
    cost = StepCost(
        Dimensions(30, 3072, 14336, 24), torch.device("cuda"), 5 * 10**9, 10**7, 1950, 1
    )
    counts = [cost.fewest_checkpoints(gib * 2**30) for gib in (80, 16, 8)]
    assert counts[0] == 0 and counts[2] is None
    assert cost.peak_bytes(counts[1]) <= 16 * 2**30 < cost.peak_bytes(counts[1] - 1)
