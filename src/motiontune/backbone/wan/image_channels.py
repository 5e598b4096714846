"""How Wan 2.2 I2V-A14B is given its first frame: as channels beside the noisy latents."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import MASK_CHANNELS


def image_channels(vae: Any, images: NDArray[np.uint8], frames: int) -> Tensor:
    """`(B, H, W, 3)` to `(B, 4 + C, F, h, w)`.

    Four channels mask the first latent frame. The others encode a video of the image followed by
    grey frames. That grey is 127.5, the VAE's zero, so the video is made of floats.
    """
    video: Any = np.full((len(images), frames, *images.shape[1:]), 127.5, np.float32)
    video[:, 0] = images
    latents = encode(vae, video)
    mask = latents.new_zeros(len(images), MASK_CHANNELS, *latents.shape[2:])
    mask[:, :, 0] = 1
    return torch.cat([mask, latents], dim=1)


def beside(latents: Tensor, channels: Tensor | None) -> Tensor:
    """The transformer's input."""
    return latents if channels is None else torch.cat([latents, channels], dim=1)
