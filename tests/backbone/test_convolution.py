import numpy as np
import torch
from diffusers import AutoencoderKLWan

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import open_pretrained


def test_latents_equal_those_of_the_stock_encoder(any_wan):
    frames = np.random.default_rng(0).integers(0, 256, (1, 9, 32, 48, 3), dtype=np.uint8)
    ours = Pipeline(open_pretrained(any_wan), torch.device("cpu")).load_vae()
    stock = AutoencoderKLWan.from_pretrained(any_wan / "vae")
    torch.testing.assert_close(encode(ours, frames), encode(stock, frames), atol=1e-4, rtol=0)
