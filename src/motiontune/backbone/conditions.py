"""What the transformer is given besides the noisy latents, in training and in sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from motiontune.backbone.wan.forward import (
    Additions,
    Prediction,
    Tap,
    Text,
    Transformer,
    forward,
    read_text,
)
from motiontune.flow import frame_levels
from motiontune.tape import Tape


@dataclass(frozen=True)
class Conditions:
    """The `c` of v_θ(z_σ, σ, c), for a batch of `B` videos. Latents are `(B, C, F, H, W)`."""

    texts: Sequence[Tensor]
    """The text encoder's states for each video, `(tokens, width)`."""
    negative: Tensor | None = None
    """The states of the negative prompt. Only guidance reads them."""
    first_frames: Tensor | None = None
    """`(B, C, 1, H, W)`: clean latents that replace each video's first latent frame.

    Training mixes videos with and without a given frame, so it sets that frame's σ to 0 instead.
    """
    image_channels: Tensor | None = None
    """`(B, 4 + C, F, H, W)`: the first frames, for a model that takes them as extra channels."""
    sources: Sequence[Tensor] = ()
    """The clean latents of the videos to edit."""
    additions: Sequence[Additions] = ()
    """What an editor adds to each block's self-attention."""
    additions_until: float = 0.0
    """Sampling steps that start below this σ run without the additions."""

    def predict(
        self,
        model: Transformer,
        noisy: Tensor,
        sigma: Tensor,
        *,
        tap: Tap | None = None,
        tape: Tape | None = None,
        text: Text | None = None,
    ) -> Prediction:
        """v_θ(z_σ, σ, c), without guidance.

        Args:
            sigma: `(B, 1)`, or without sources `(B, F)`.
            text: The result of `read_text`, from a caller that reuses it over many passes.
        """
        if self.first_frames is not None:
            noisy = self.with_first_frames(noisy)
            sigma = frame_levels(
                sigma, noisy.shape[2], sigma.new_ones(len(sigma), dtype=torch.bool)
            )
        if self.image_channels is not None:
            noisy = torch.cat([noisy, self.image_channels], dim=1)
        return forward(
            model,
            noisy,
            sigma,
            text or read_text(model, self.texts),
            sources=self.sources,
            tap=tap,
            additions=self.additions,
            tape=tape,
        )

    def with_first_frames(self, latents: Tensor) -> Tensor:
        if self.first_frames is None:
            return latents
        return torch.cat([self.first_frames, latents[:, :, 1:]], dim=2)
