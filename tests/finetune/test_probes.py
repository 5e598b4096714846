from types import SimpleNamespace

import pytest
import torch
from diffusers import WanTransformer3DModel

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.lora.layers import Lora
from motiontune.data.batches import Batch
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.probes import clip_losses, motion_loss
from motiontune.tracks.modules import Head
from motiontune.tracks.probes import head_errors


def test_the_heads_error_is_in_pixels_over_the_moving_tokens_of_valid_clips(wan21):
    head = Head(24)
    head.bias.data = torch.tensor([0.25, 0.0, 0.0])  # every token moves 4 px to the right
    pixels = torch.tensor([[4.0, 3.0], [0.5, 0.0], [-8.0, 0.0], [0.0, 0.0]]).view(1, 1, 2, 2, 2)
    labels = {
        "displacement": torch.cat([pixels, 9 * pixels]) / 16,
        "valid": torch.tensor([True, False]),
    }
    latents, texts = torch.randn(2, 4, 2, 4, 4), Conditions([torch.randn(3, 16)] * 2)

    def batches(levels):
        assert levels == [0.3]
        return [
            ([0, 1], Batch(["a", "b"], latents, latents, torch.full((2, 2), 0.3), texts, labels))
        ]

    model = WanTransformer3DModel.from_pretrained(wan21 / "transformer")
    found = head_errors(
        model, Adapter(Lora({}), {"head": head}, 2), SimpleNamespace(batches=batches), 16
    )
    assert found == pytest.approx([(3 + 12) / 2, (5 + 8) / 2])


@torch.no_grad()
def test_a_clips_held_out_loss_is_diffusers_flow_loss_averaged_over_the_levels(wan21):
    model = WanTransformer3DModel.from_pretrained(wan21 / "transformer")
    (clean, noise), text = torch.randn(2, 2, 4, 2, 4, 4), torch.randn(512, 16)

    texts = Conditions([text] * 2)

    def batches(levels):
        for sigma in levels:
            yield [0, 1], Batch(["a", "b"], clean, noise, torch.full((2, 2), sigma), texts, {})

    def loss(sigma):
        noisy, timesteps = (1 - sigma) * clean + sigma * noise, torch.full((2,), 1000 * sigma)
        velocity = model(noisy, timesteps, text.expand(2, -1, -1)).sample
        return (velocity - (noise - clean)).square().flatten(1).mean(1)

    samples = SimpleNamespace(clips="ab", levels=[0.1, 0.5, 0.9], batches=batches)
    expected = sum(map(loss, samples.levels)) / 3
    assert clip_losses(model, Adapter(Lora({})), samples).flow == pytest.approx(
        expected.tolist(), rel=1e-5
    )


def test_the_motion_loss_is_the_errors_variance_over_the_noisy_frames_whatever_the_look():
    clean, noise, error = torch.randn(3, 2, 4, 5, 4, 4)
    sigma = torch.tensor([[0.5] * 5, [0.0] + [0.5] * 4])  # The second's first frame is given.
    batch = Batch(["a", "b"], clean, noise, sigma, Conditions([]), {})
    expected = [error[0].numpy().var(axis=1).mean(), error[1, :, 1:].numpy().var(axis=1).mean()]
    for wrong_look in (0, 3 * torch.randn(2, 4, 1, 4, 4)):
        velocity = noise - clean + error + wrong_look
        assert motion_loss(velocity, batch).tolist() == pytest.approx(expected, rel=1e-4)
