"""The one forward pass, over diffusers' own Wan modules and equal to diffusers' output.

It saves work only where the result stays the same:

- The text's padding is one token, weighted by how many it stands for.
- Text keys and values are made once for a prompt, not once for each sampling step.
- Noise levels are embedded once for each latent frame, not once for each token.
- Guidance passes share everything before the first cross-attention.

Hidden states are `(B, G, N, D)`: `G` groups of `N` tokens, each group under one noise level.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.flow import TIMESTEPS
from motiontune.tape import Tape

Transformer: TypeAlias = Any
"""A `diffusers.WanTransformer3DModel`."""

TEXT_LENGTH = 512
"""Wan pads every prompt to this many tokens with zeros, and attends to them all."""


@dataclass(frozen=True)
class Text:
    """Prompts as each block's cross-attention reads them."""

    keys: list[Tensor]
    """Per block, `(B, L, D)`."""
    values: list[Tensor]
    log_counts: Tensor
    """`(1, L)`: the log of how many tokens each one stands for."""


@dataclass(frozen=True)
class Tap:
    """Where to read the hidden states, and what to add to them there."""

    after: int
    """How many blocks come before it."""
    addition: Callable[[Tensor], Tensor] | None = None


class Additions(NamedTuple):
    """What to add to two projections of one block's self-attention, on the target's tokens alone.

    Each is a function of that projection's input, `(B, F · h · w, D)`.
    """

    value: Callable[[Tensor], Tensor]
    output: Callable[[Tensor], Tensor]
    tokens: int
    """F · h · w"""


class Prediction(NamedTuple):
    velocity: Tensor
    """`(B, C, F, H, W)`"""
    tapped: Tensor | None
    """The target's tokens at the tap, addition included: `(B, F, h, w, D)`."""


def read_text(model: Transformer, states: Sequence[Tensor]) -> Text:
    """Prepare the text encoder's output for each prompt, `(tokens, width)` without padding."""
    weight = model.proj_out.weight
    length = _text_length(max(len(state) for state in states), weight.dtype)
    padded = torch.stack([F.pad(state, (0, 0, 0, length - len(state))) for state in states])
    text = model.condition_embedder.text_embedder(padded.to(weight))
    log_counts = weight.new_zeros(1, length)
    log_counts[0, -1] = math.log(TEXT_LENGTH - length + 1)
    layers = [block.attn2 for block in model.blocks]
    return Text(
        keys=[layer.norm_k(layer.to_k(text)) for layer in layers],
        values=[layer.to_v(text) for layer in layers],
        log_counts=log_counts,
    )


def _text_length(longest: int, dtype: torch.dtype) -> int:
    """The fewest tokens that end in padding whose log count `dtype` holds to within 0.1%.

    Rounding any log count to bf16 could misweight the padding by 1.6%.
    """
    for length in range(longest + 1, TEXT_LENGTH):
        exact = math.log(TEXT_LENGTH - length + 1)
        if abs(torch.tensor(exact, dtype=dtype, device="cpu").item() - exact) < 1e-3:
            return length
    return TEXT_LENGTH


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
    h = torch.cat([patch.flatten(1, 3) for patch in patches], dim=1)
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
        h = tape.run(_block, block, h, modulation, rotation, *prompt, added)
        if tap is not None and index + 1 == tap.after:
            h = h if tap.addition is None else h + tap.addition(h)
            tapped = target(h)

    shift, scale = (model.scale_shift_table + time[:, :, None]).chunk(2, dim=2)
    h = model.proj_out(_modulate(model.norm_out, h, shift, scale))
    return Prediction(_unpatchify(model, target(h)), tapped)


def _block(
    block: Any,
    h: Tensor,
    modulation: Tensor,
    rotation: Tensor,
    keys: Tensor,
    values: Tensor,
    log_counts: Tensor,
    additions: Additions | None,
) -> Tensor:
    table = block.scale_shift_table + modulation
    shift, scale, gate, ffn_shift, ffn_scale, ffn_gate = table.chunk(6, dim=2)

    layer, x = block.attn1, _modulate(block.norm1, h, shift, scale).flatten(1, 2)
    q = _rotate(layer.norm_q(layer.to_q(x)), rotation)
    k = _rotate(layer.norm_k(layer.to_k(x)), rotation)
    if additions is None:
        update = layer.to_out[0](_attend(layer, q, k, layer.to_v(x)))
    else:
        v = _adapted(layer.to_v, x, additions.value, additions.tokens)
        update = _adapted(
            layer.to_out[0], _attend(layer, q, k, v), additions.output, additions.tokens
        )
    h = _add_gated(h, update.view_as(h), gate)

    if len(keys) > len(h):  # the guidance passes part here
        h = h.repeat(len(keys) // len(h), 1, 1, 1)
    layer, x = block.attn2, block.norm2(h).flatten(1, 2)
    read = _attend(layer, layer.norm_q(layer.to_q(x)), keys, values, log_counts)
    h = h + layer.to_out[0](read).view_as(h)

    return _add_gated(h, block.ffn(_modulate(block.norm3, h, ffn_shift, ffn_scale)), ffn_gate)


def _attend(layer: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    q, k, v = (x.unflatten(2, (layer.heads, -1)).transpose(1, 2) for x in (q, k, v))
    mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    return mixed.transpose(1, 2).flatten(2)


def _adapted(projection: Any, x: Tensor, addition: Callable[[Tensor], Tensor], last: int) -> Tensor:
    """projection(x), plus addition(x) on the `last` tokens."""
    return projection(x) + F.pad(addition(x[:, -last:]), (0, 0, x.shape[1] - last, 0))


def _by_pass(h: Tensor, samples: int) -> Tensor:
    """`(P · B, …)` as `(P, B, …)`, so that a value per sample broadcasts over guidance passes."""
    return h.unflatten(0, (-1, samples))


def _modulate(norm: Any, h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """norm(h) · (1 + scale) + shift, in fp32."""
    normed = _by_pass(norm(h.float()), len(shift))
    return torch.addcmul(shift, normed, 1 + scale).flatten(0, 1).type_as(h)


def _add_gated(h: Tensor, update: Tensor, gate: Tensor) -> Tensor:
    """h + gate · update, in fp32."""
    total = torch.addcmul(_by_pass(h, len(gate)), _by_pass(update, len(gate)), gate)
    return total.flatten(0, 1).type_as(h)


def _embed_level(model: Transformer, sigma: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The time embedding `(B, G, D)`, and the blocks' modulation `(B, G, 6, D)` in fp32."""
    embedder = model.condition_embedder
    waves = embedder.timesteps_proj(TIMESTEPS * sigma.flatten()).unflatten(0, sigma.shape)
    time = embedder.time_embedder(waves).to(dtype)
    return time, embedder.time_proj(F.silu(time)).unflatten(2, (6, -1)).float()


def _rotation(model: Transformer, latents: Tensor, stream_id: int) -> Tensor:
    """The rotary embedding as unit complex numbers, `(1, tokens, 1, d/2)`.

    Each stream counts positions from 0, and is turned further by `id · 10000^(−2j/d)`.
    """
    cos, sin = model.rope(latents)
    width = cos.shape[-1]
    angle = stream_id * 10000 ** (-torch.arange(0, width, 2, device=cos.device) / width)
    own = torch.complex(cos[..., ::2].float(), sin[..., ::2].float())
    return own * torch.complex(angle.cos(), angle.sin())


def _rotate(x: Tensor, rotation: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(2, (-1, rotation.shape[-1], 2)))
    return torch.view_as_real(pairs * rotation).flatten(2).type_as(x)


def _patchify(model: Transformer, latents: Tensor) -> Tensor:
    """`(B, C, F, H, W)` to `(B, F, h, w, D)`."""
    embedding = model.patch_embedding
    return embedding(latents.to(embedding.weight.dtype)).movedim(1, -1)


def _unpatchify(model: Transformer, tokens: Tensor) -> Tensor:
    """`(B, F, h, w, patch² · C)` to `(B, C, F, H, W)`."""
    cells = tokens.unflatten(4, (*model.config.patch_size[1:], -1))
    return cells.permute(0, 6, 1, 2, 4, 3, 5).flatten(5, 6).flatten(3, 4)
