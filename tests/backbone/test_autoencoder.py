import numpy as np
import pytest
import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import decode, decode_with_gradient
from motiontune.backbone.wan.pretrained import open_pretrained


@pytest.fixture
def vae(any_wan):
    return Pipeline(open_pretrained(any_wan), torch.device("cpu")).load_vae()


def test_the_decoder_with_a_gradient_gives_diffusers_pixels_but_does_not_clamp(vae):
    torch.manual_seed(0)
    latents = torch.randn(2, 4, 5, 2, 3)
    vae.decoder.conv_out.weight.mul_(4)
    pixels = decode_with_gradient(vae, latents)
    assert pixels.max() > 256
    np.testing.assert_allclose(pixels.clamp(0, 255), decode(vae, latents), atol=0.51)


def test_checkpointing_the_decoder_changes_neither_of_two_gradients(vae):
    torch.manual_seed(0)
    latents, found = torch.randn(1, 4, 5, 2, 2, requires_grad=True), []
    for checkpointed in False, True:
        pixels = decode_with_gradient(vae, latents, checkpointed)
        losses = pixels[:, -1].mean(), pixels.std()
        found.append([torch.autograd.grad(loss, latents, retain_graph=True)[0] for loss in losses])
    assert found[0][0][:, :, 2].any()  # the last frame depends on an earlier stretch
    torch.testing.assert_close(*found)
