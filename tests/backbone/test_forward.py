import pytest
import torch
from diffusers import WanTransformer3DModel
from torch.nn import functional as F

from motiontune.backbone.wan.forward import Tap, forward, read_text


@pytest.fixture
def model(any_wan):
    torch.manual_seed(0)
    return WanTransformer3DModel.from_pretrained(any_wan / "transformer").requires_grad_(False)


def padded(states):
    return torch.stack([F.pad(state, (0, 0, 0, 512 - len(state))) for state in states])


@pytest.mark.parametrize("lengths", [(5, 3), (1, 1), (511, 2), (512, 40)])
def test_equals_diffusers_whatever_the_length_of_the_text(model, lengths):
    latents, sigma = torch.randn(2, 4, 3, 4, 6), torch.tensor([[0.2], [0.9]])
    states = [3 * torch.randn(length, 16) for length in lengths]
    expected = model(latents, 1000 * sigma[:, 0], padded(states)).sample
    ours = forward(model, latents, sigma, read_text(model, states)).velocity
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=0)


def test_a_level_per_frame_equals_diffusers_timestep_per_token(model):
    latents, states = torch.randn(2, 4, 3, 4, 6), [torch.randn(4, 16), torch.randn(7, 16)]
    sigma = torch.tensor([[0.0, 0.7, 0.7], [0.4, 0.4, 0.4]])
    expected = model(latents, 1000 * sigma.repeat_interleave(6, dim=1), padded(states)).sample
    ours = forward(model, latents, sigma, read_text(model, states)).velocity
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=0)


def test_shared_guidance_passes_equal_separate_ones(model):
    latents, sigma = torch.randn(2, 4, 3, 4, 4), torch.tensor([[0.0, 0.5, 0.5], [0.9, 0.9, 0.9]])
    states = [torch.randn(length, 16) for length in (4, 6, 2, 2)]
    together = forward(model, latents, sigma, read_text(model, states)).velocity
    apart = [
        forward(model, latents, sigma, read_text(model, s))[0] for s in (states[:2], states[2:])
    ]
    torch.testing.assert_close(together, torch.cat(apart), atol=1e-5, rtol=0)


def test_the_tap_reads_and_adds_after_its_block(model):
    latents, sigma, states = torch.randn(1, 4, 2, 4, 6), torch.tensor([[0.5]]), [torch.randn(3, 16)]
    ours = forward(model, latents, sigma, read_text(model, states), tap=Tap(2, torch.sin))
    seen = []
    model.blocks[1].register_forward_hook(lambda _, __, h: seen.append(h + h.sin()) or seen[0])
    expected = model(latents, 1000 * sigma[:, 0], padded(states)).sample
    torch.testing.assert_close(ours.velocity, expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(ours.tapped, seen[0].view(1, 2, 2, 3, -1), atol=1e-5, rtol=0)


def test_a_source_comes_first_and_is_turned_by_its_id(model):
    source, target = torch.randn(1, 4, 2, 4, 4), torch.randn(1, 4, 2, 4, 4)
    sigma, states = torch.tensor([[0.6]]), [torch.randn(3, 16)]
    ours = forward(model, target, sigma, read_text(model, states), sources=[source]).velocity

    cos, sin = model.rope(target)
    angle = torch.atan2(sin, cos)
    turn = (10000 ** (-torch.arange(0, 12, 2) / 12)).repeat_interleave(2)
    angles = torch.cat([angle + turn, angle], dim=1)
    model.rope.register_forward_hook(lambda *_: (angles.cos(), angles.sin()))
    both = model(torch.cat([source, target], dim=2), 1000 * sigma[:, 0], padded(states)).sample
    torch.testing.assert_close(ours, both[:, :, 2:], atol=1e-5, rtol=0)


@pytest.mark.parametrize("length", [1, 17, 100, 400, 511])
def test_padding_keeps_its_weight_in_bf16(wan21, length):
    model = WanTransformer3DModel.from_pretrained(wan21 / "transformer", torch_dtype=torch.bfloat16)
    counts = read_text(model, [torch.randn(length, 16)]).log_counts.double().exp()
    assert counts.sum().item() == pytest.approx(512, rel=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_is_as_near_to_fp32_as_diffusers_bf16_is(wan21, device):
    torch.manual_seed(0)
    exact, half = (
        WanTransformer3DModel.from_pretrained(wan21 / "transformer", torch_dtype=dtype).to(device)
        for dtype in (torch.float32, torch.bfloat16)
    )
    latents, states = torch.randn(2, 4, 3, 8, 8).to(device), [torch.randn(5, 16).to(device)] * 2
    sigma = torch.tensor([[0.3], [0.8]]).to(device)
    truth = exact(latents, 1000 * sigma[:, 0], padded(states)).sample
    stock = half(latents.bfloat16(), 1000 * sigma[:, 0], padded(states).bfloat16()).sample
    ours = forward(half, latents, sigma, read_text(half, states)).velocity
    assert (ours - truth).norm() < 1.2 * (stock - truth).norm()
