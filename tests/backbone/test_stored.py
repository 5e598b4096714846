import copy
import weakref

import pytest
import torch
from diffusers import WanTransformer3DModel
from torch import nn

from motiontune.backbone.lora.layers import Lora, target_layers, with_lora
from motiontune.backbone.runtime import compiling
from motiontune.backbone.runtime import stored_weights as stored
from motiontune.backbone.runtime.offload import WeightOffloader
from motiontune.backbone.runtime.stored_weights import StoredLinear, store_blocks, stored_layers
from motiontune.backbone.wan.forward import forward, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.devices import InFloat32
from motiontune.linear import freeze_linear_layers
from motiontune.tape import Tape

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def random_model(heads=2, head_width=12):
    torch.manual_seed(0)
    sizes = {"num_attention_heads": heads, "attention_head_dim": head_width, "ffn_dim": 40}
    return WanTransformer3DModel(**sizes, text_dim=8, num_layers=3).requires_grad_(False)


def placed(model, device, fp8=False, offloaded=0):
    model = copy.deepcopy(model)
    freeze_linear_layers(model)
    store_blocks(model, fp8)
    residence = WeightOffloader([model], torch.device(device))
    residence.offload(offloaded)
    return residence.bring(0)


def with_weights_of(rounded, model):
    """Plain layers, which hold the values that `rounded` stores."""
    model = copy.deepcopy(model)
    for name, layer in rounded.named_modules():
        if isinstance(layer, StoredLinear) and layer.scale is not None:
            model.get_submodule(name).weight.copy_(layer.weight.cpu().float() * layer.scale.cpu())
    return model


def gradients(model, device, checkpoints=0):
    """Of two losses, as surgery takes them."""
    torch.manual_seed(1)
    sizes, tape = Dimensions.of(model.config), Tape(checkpoints)
    lora = Lora.fresh(sizes, target_layers(sizes, feed_forward=True), 2, 0, None)
    for factor in lora.parameters.values():
        factor.data = (0.1 * torch.randn_like(factor)).to(device)
    latents, sigma = torch.randn(2, 16, 2, 4, 4).to(device), torch.rand(2, 1).to(device)
    with with_lora(model, lora):
        text = read_text(model, [torch.randn(3, 8)] * 2)
        velocity = forward(model, latents, sigma, text, tape=tape).velocity
        losses = [velocity.square().mean(), velocity.abs().mean()]
        return torch.stack(tape.gradients(losses, list(lora.parameters.values())))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("checkpoints", [0, 2])
@pytest.mark.parametrize(("fp8", "offloaded"), [(True, 0), (False, 2), (True, 3)])
def test_gradients_equal_those_through_plain_layers(device, checkpoints, fp8, offloaded):
    model = random_model()
    ours = placed(model, device, fp8, offloaded)
    expected = gradients(with_weights_of(ours, model).to(device), device)
    assert (gradients(ours, device, checkpoints) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.cuda
@pytest.mark.parametrize("fp8", [False, True])
def test_compiled_blocks_give_the_same_gradients_when_offloaded(fp8):
    model = random_model(heads=8, head_width=128)
    ours = placed(model, "cuda", fp8, offloaded=2)
    assert all(layer.weight.is_pinned() for layer in stored_layers(ours.blocks[:2]))
    expected = gradients(with_weights_of(ours, model), "cpu")
    with compiling.compiled(True):
        found = gradients(ours, "cuda", 1).cpu()
    assert (found - expected).norm() < 1e-2 * expected.norm()


@pytest.mark.cuda
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("fp8", [False, True])
def test_a_gpu_holds_no_fetched_weight_between_the_passes(fp8, compiled):
    layer = StoredLinear(nn.Linear(4096, 4096, bias=False, dtype=torch.bfloat16))
    if fp8:
        layer.round_to_fp8()
        layer.cuda()
    layer.offloaded = not fp8
    x = torch.randn(4, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    run = torch.compile(layer) if compiled else layer
    run(x).sum().backward()  # allocates cuBLAS's workspace
    before = torch.cuda.memory_allocated()
    output = run(x)
    assert output.requires_grad and torch.cuda.memory_allocated() - before < 2**20


@pytest.mark.parametrize("compiled", [False, True])
def test_no_widened_weight_outlives_its_product(compiled, monkeypatch):
    layer, widened = StoredLinear(nn.Linear(24, 40)), []
    layer.round_to_fp8()

    def multiply(x, weight, bias):
        widened.append(weakref.ref(weight.untyped_storage()))
        return nn.functional.linear(x, weight, bias)

    monkeypatch.setattr(stored, "multiply", multiply)
    run = torch.compile(layer, backend="aot_eager", fullgraph=True) if compiled else layer
    x = torch.randn(2, 5, 24, requires_grad=True)
    output = run(x)
    assert len(widened) == 1 and widened[0]() is None
    output.sum().backward()
    assert len(widened) == 2
    torch.testing.assert_close(x.grad[0, 0], (layer.weight.float() * layer.scale).sum(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fp8_keeps_four_bits_of_rows_of_any_size(dtype):
    torch.manual_seed(0)
    plain = nn.Linear(64, 9, dtype=dtype)
    plain.weight.data *= torch.tensor([0, *(10.0**n for n in range(-4, 4))])[:, None]
    weight, layer = plain.weight.data.float().clone(), StoredLinear(plain)
    layer.round_to_fp8()
    layer.bias = None
    assert layer.weight.element_size() == 1
    error = (layer(torch.eye(64, dtype=dtype)).T - weight).abs()
    assert (error <= weight.abs() / 16 + 1e-5 * weight.abs().amax(1, keepdim=True)).all()


def test_an_fp8_layer_can_be_probed_in_float32():
    layer = StoredLinear(nn.Linear(8, 4, dtype=torch.bfloat16))
    layer.round_to_fp8()
    x = torch.randn(3, 8, dtype=torch.bfloat16)
    expected = x.float() @ (layer.weight.float() * layer.scale.float()).T + layer.bias.float()
    with InFloat32():
        output = layer(x)
    torch.testing.assert_close(output, expected)
