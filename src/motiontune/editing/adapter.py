"""The adapters, which make the source's subjects perform a demonstrated action."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.forward import Additions
from motiontune.geometry import evenly_spaced
from motiontune.video.display import Pixels

CONTEXT_FRAMES = 4


def source_context(vae: Any, frames: Pixels, patch: int) -> Tensor:
    """b for each place of the token grid, `(h · w, 4 · C · patch²)`.

    Four evenly spaced frames are each encoded as a still picture, so that b holds no motion.
    """
    picks = evenly_spaced(len(frames), CONTEXT_FRAMES)
    stills = encode(vae, frames[picks, None]).flatten(0, 2)
    return F.pixel_unshuffle(stills, patch).flatten(1).T


class Injection(nn.Module):
    """Δu = W_up [ (W_u u) ⊙ tanh(W_k k) + (W_k k) ⊙ (1 + tanh(W_b b)) ], with W_up = 0 at first.

    The denoiser applies the paper's gate α, by leaving the adapters out of the later steps.
    """

    def __init__(self, width: int, rank: int, condition_width: int, context_width: int) -> None:
        super().__init__()
        self.state = nn.Linear(width, rank, bias=False)
        self.condition = nn.Linear(condition_width, rank, bias=False)
        self.context = nn.Linear(context_width, rank, bias=False)
        self.up = nn.Linear(rank, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, u: Tensor, k: Tensor, b: Tensor) -> Tensor:
        """u: `(P · B, F · n, D)` for P guidance passes. k: `(B, F · n, ·)`. b: `(B, n, ·)`."""
        frames = -1, b.shape[1]
        action = self.condition(k).unflatten(1, frames)
        state = F.linear(u, self.state.weight.type_as(u)).unflatten(1, frames)
        bound = action * (1 + self.context(b).tanh()[:, None])
        mixed = torch.addcmul(bound, state.unflatten(0, (-1, len(k))), action.tanh())
        return F.linear(mixed.flatten(0, 1).flatten(1, 2).type_as(u), self.up.weight.type_as(u))


class Injections(nn.Module):
    """An `Injection` on the value and on the output projection of each block's self-attention."""

    def __init__(self, blocks: int, *sizes: int) -> None:
        super().__init__()
        self.value = nn.ModuleList(Injection(*sizes) for _ in range(blocks))
        self.output = nn.ModuleList(Injection(*sizes) for _ in range(blocks))

    def forward(self, k: Tensor, b: Tensor) -> list[Additions]:
        return [
            Additions(partial(value, k=k, b=b), partial(output, k=k, b=b), k.shape[1])
            for value, output in zip(self.value, self.output, strict=True)
        ]
