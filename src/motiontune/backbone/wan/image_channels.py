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

    They are a mask of the first latent frame, and the latents of a video that is the image and
    then the grey that the VAE sees as zero, which no byte holds.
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
