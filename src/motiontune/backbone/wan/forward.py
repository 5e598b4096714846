"""The one forward pass, over diffusers' own Wan modules and equal to diffusers' output.

It saves work only where the result stays the same:

- Nearly all of the text's padding is replaced by two tokens, weighted by how many they replace.
- Text keys and values are made once for a prompt, not once for each sampling step.
- Noise levels are embedded once for each latent frame, not once for each token.
- Guidance passes share everything before the first cross-attention.
- A source video's tokens are dropped after the last self-attention.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.backbone.wan.block import Additions, modulate, read_prompt, run_block
from motiontune.backbone.wan.prompts import TEXT_LENGTH
from motiontune.flow import TIMESTEPS
from motiontune.tape import Tape

__all__ = ["Additions", "Prediction", "Tap", "Transformer", "forward", "read_text"]

Transformer: TypeAlias = Any
"""A `diffusers.WanTransformer3DModel`."""

_TEXT_MULTIPLE = 16
"""Text is padded to a multiple of this. At other lengths, GPU attention would copy its bias."""


@dataclass(frozen=True)
class Text:
    """Prompts as each block's cross-attention reads them."""

    keys: list[Tensor]
    """Per block, `(B, L, D)`."""
    values: list[Tensor]
    log_counts: Tensor
    """`(1, 1, 1, L)`: the log of how many tokens each one stands for."""


@dataclass(frozen=True)
class Tap:
    """Where to read the hidden states, and what to add to them there."""

    after: int
    """How many blocks come before the tap."""
    addition: Callable[[Tensor], Tensor] | None = None


class Prediction(NamedTuple):
    velocity: Tensor
    """`(B, C, F, H, W)`"""
    tapped: Tensor | None
    """The target's tokens at the tap, addition included: `(B, F, h, w, D)`."""


def read_text(model: Transformer, states: Sequence[Tensor]) -> Text:
    """Prepare the text encoder's output for each prompt, `(tokens, width)` without padding."""
    weight = model.proj_out.weight
    longest = max(len(state) for state in states)
    length = min(math.ceil((longest + 2) / _TEXT_MULTIPLE) * _TEXT_MULTIPLE, TEXT_LENGTH)
    padded = torch.stack([F.pad(state, (0, 0, 0, length - len(state))) for state in states])
    text = model.condition_embedder.text_embedder(padded.to(weight))
    log_counts = text.new_zeros(1, 1, 1, length)
    for place, value in zip((-2, -1), _log_counts(TEXT_LENGTH - length + 2), strict=True):
        log_counts[..., place].fill_(value)
    keys, values = zip(*(read_prompt(block, text) for block in model.blocks), strict=True)
    return Text(list(keys), list(values), log_counts)


def _log_counts(total: int) -> tuple[float, float]:
    """The logs of two counts that add up to `total`, within 0.1% even in bf16.

    Rounding one log to bf16 could misweight the padding by 1.6%. So the first is in sixteenths,
    which bf16 holds exactly, and the second is of the small remainder.
    """
    most = math.floor(16 * math.log(total - 1)) / 16
    return most, math.log(total - math.exp(most))


def forward(
    model: Transformer,
    latents: Tensor,
    sigma: Tensor,
    text: Text,
    *,
    sources: Sequence[Tensor] = (),
    tap: Tap | None = None,
    additions: Sequence[Additions] = (),
    tape: Tape | None = None,
) -> Prediction:
    """v_θ(z_σ, σ, c).

    Args:
        latents: `(B, C, F, H, W)`.
        sigma: `(B, 1)`, or without sources `(B, F)`.
        text: `B` prompts, or `P · B` for `P` guidance passes over the same latents, pass by pass.
        sources: Clean latents that the target attends to, as Bernini lays them out.
        additions: One for each block, or none.
    """
    tape = tape or Tape()
    streams = [*sources, latents]
    patches = [_patchify(model, stream) for stream in streams]
    grid = patches[-1].shape[1:4]
    h = torch.cat([patch.flatten(1, 3) for patch in patches], dim=1).contiguous()
    source_tokens = h.shape[1] - grid.numel()
    h = h.unflatten(1, (sigma.shape[1], -1))
    rotation = torch.cat(
        [_rotation(model, stream, (i + 1) % len(streams)) for i, stream in enumerate(streams)], 1
    )
    time, modulation = _embed_level(model, sigma, h.dtype)

    def target(h: Tensor) -> Tensor:
        return h.flatten(1, 2)[:, -grid.numel() :].unflatten(1, grid)

    tapped = None
    for index, block in enumerate(model.blocks):
        prompt = text.keys[index], text.values[index], text.log_counts
        added = additions[index] if additions else None
        skipped = source_tokens if index + 1 == len(model.blocks) else 0
        arguments = block, h, modulation, rotation, prompt, added, skipped
        h = tape.run(run_block, *arguments, rebuild=partial(run_block, values=False))
        if tap is not None and index + 1 == tap.after:
            h = h if tap.addition is None else h + tap.addition(h)
            tapped = target(h)

    shift, scale = (model.scale_shift_table + time[:, :, None]).chunk(2, dim=2)
    h = model.proj_out(modulate(model.norm_out, h, shift, scale))
    return Prediction(_unpatchify(model, target(h)), tapped)


def _embed_level(model: Transformer, sigma: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The time embedding `(B, G, D)`, and the blocks' modulation `(B, G, 6, D)` in fp32."""
    embedder = model.condition_embedder
    waves = embedder.timesteps_proj(TIMESTEPS * sigma.flatten()).unflatten(0, sigma.shape)
    time = embedder.time_embedder(waves).to(dtype)
    return time, embedder.time_proj(F.silu(time)).unflatten(2, (6, -1)).float()


def _rotation(model: Transformer, latents: Tensor, stream_id: int) -> Tensor:
    """The rotary embedding as cosines and sines, `(1, tokens, 1, d/2, 2)`.

    A stream is the target (id 0) or a source (ids from 1). Each counts its positions from 0, and is
    rotated further by `id · 10000^(−2j/d)`.
    """
    cos, sin = model.rope(latents)
    width = cos.shape[-1]
    angle = stream_id * 10000 ** (-torch.arange(0, width, 2, device=cos.device) / width)
    own = torch.complex(cos[..., ::2].float(), sin[..., ::2].float())
    return torch.view_as_real(own * torch.complex(angle.cos(), angle.sin()))


def _patchify(model: Transformer, latents: Tensor) -> Tensor:
    """`(B, C, F, H, W)` to `(B, F, h, w, D)`."""
    embedding = model.patch_embedding
    return embedding(latents.to(embedding.weight.dtype)).movedim(1, -1)


def _unpatchify(model: Transformer, tokens: Tensor) -> Tensor:
    """`(B, F, h, w, patch² · C)` to `(B, C, F, H, W)`."""
    cells = tokens.unflatten(4, (*model.config.patch_size[1:], -1))
    return cells.permute(0, 6, 1, 2, 4, 3, 5).flatten(5, 6).flatten(3, 4)
