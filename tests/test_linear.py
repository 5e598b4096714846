import copy

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from motiontune.backbone.lora.layers import Factors, LoraLinear
from motiontune.linear import FrozenLinear

INPUTS = {
    "rows": lambda: torch.randn(5, 6),
    "one vector": lambda: torch.randn(6),
    "four axes": lambda: torch.randn(2, 1, 3, 6),
    "transposed": lambda: torch.randn(6, 4, 2).permute(2, 1, 0),
    "strided": lambda: torch.randn(8, 14)[1::2, 1:13:2],
    "broadcast": lambda: torch.randn(1, 1).expand(4, 6),
    "empty": lambda: torch.randn(0, 6),
}


def layers(inputs=6, outputs=7, bias=True):
    torch.manual_seed(0)
    plain = nn.Linear(inputs, outputs, bias)
    return FrozenLinear(copy.deepcopy(plain)), plain


def output_and_gradient(layer, x, **options):
    x = x.detach().requires_grad_().view_as(x)
    y = layer(x, **options)
    upstream = torch.linspace(-1, 1, y.shape[-1]).to(y).expand_as(y)  # not contiguous either
    return y, *torch.autograd.grad(y, x, upstream)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("name", INPUTS)
def test_equals_torchs_layer_whatever_the_layout_of_the_input(name, bias):
    (frozen, plain), x = layers(bias=bias), INPUTS[name]()
    torch.testing.assert_close(output_and_gradient(frozen, x), output_and_gradient(plain, x))


def test_equals_torchs_layer_at_a_size_where_the_weight_is_copied():
    (frozen, plain), x = layers(1024, 1040), torch.randn(1030, 1024)
    torch.testing.assert_close(output_and_gradient(frozen, x), output_and_gradient(plain, x))


def test_equals_torchs_layer_on_a_weight_that_is_a_slice():
    (frozen, plain), x = layers(), torch.randn(5, 6)
    frozen.weight.data = plain.weight.data = torch.randn(14, 12)[::2, ::2]
    torch.testing.assert_close(output_and_gradient(frozen, x), output_and_gradient(plain, x))


def test_obeys_autocast_with_and_without_a_lora():
    (frozen, plain), x = layers(), torch.randn(5, 6)
    factors = Factors(nn.Parameter(torch.randn(2, 6)), nn.Parameter(torch.zeros(7, 2)))
    with torch.autocast("cpu", torch.bfloat16):
        for layer in (frozen, LoraLinear(frozen, factors)):
            assert layer(x).dtype == torch.bfloat16
            torch.testing.assert_close(output_and_gradient(layer, x), output_and_gradient(plain, x))


def test_a_thawed_layer_gets_its_gradient():
    (frozen, plain), x = layers(), torch.randn(5, 6)
    for layer in (frozen.requires_grad_(), plain):
        layer(x).square().sum().backward()
    torch.testing.assert_close(frozen.weight.grad, plain.weight.grad)


def test_a_gradient_can_be_differentiated_again():
    x, found = torch.randn(5, 6, requires_grad=True), []
    for layer in layers():
        (slope,) = torch.autograd.grad(layer(x).sin().sum(), x, create_graph=True)
        found += torch.autograd.grad(slope.square().sum(), x)
    torch.testing.assert_close(*found)


def test_without_values_the_gradient_is_the_same_and_only_its_product_is_taken(monkeypatch):
    (frozen, plain), x = layers(), torch.randn(5, 6)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # the counter does not know it
    with FlopCounterMode(display=False) as counter:
        gradient = output_and_gradient(frozen, x, values=False)[1]
    assert counter.get_total_flops() == 2 * 5 * 6 * 7
    torch.testing.assert_close(gradient, output_and_gradient(plain, x)[1])
