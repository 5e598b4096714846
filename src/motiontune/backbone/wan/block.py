"""One Wan block, as three stages over diffusers' own layers. Each stage can be compiled.

Hidden states are `(B, G, N, D)`: `G` groups of `N` tokens, each group under one noise level.
Whatever changes a shape happens between the stages, so all blocks share their compiled code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.backbone.runtime.compiling import stage
from motiontune.linear import apply_linear


class Additions(NamedTuple):
    """What to add to two projections of one block's self-attention, on the target's tokens alone.

    Each is a function of that projection's input, `(B, F · h · w, D)`.
    """

    value: Callable[[Tensor], Tensor]
    output: Callable[[Tensor], Tensor]
    tokens: int
    """F · h · w"""


def run_block(
    block: Any,
    h: Tensor,
    modulation: Tensor,
    rotation: Tensor,
    prompt: tuple[Tensor, Tensor, Tensor],
    additions: Additions | None,
    skipped: int,
    values: bool = True,
) -> Tensor:
    """The block's output, without the first `skipped` tokens of each group.

    Args:
        prompt: The text's keys, values and log counts.
        values: Whether the output will be read. If only its gradient is wanted, the last matrix
            product is left out, which is a quarter of a block's arithmetic.
    """
    h = _self_attention(block, h, modulation, rotation, additions)
    h = h[:, :, skipped:].contiguous() if skipped else h
    if len(prompt[0]) > len(h):  # From here on, the guidance passes differ.
        h = h.repeat(len(prompt[0]) // len(h), 1, 1, 1)
    return _feed_forward(block, _cross_attention(block, h, *prompt), modulation, values)


@stage
def read_prompt(block: Any, text: Tensor) -> tuple[Tensor, Tensor]:
    """The keys and values of this block's cross-attention."""
    return block.attn2.norm_k(block.attn2.to_k(text)), block.attn2.to_v(text)


def modulate(norm: Any, h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """norm(h) · (1 + scale) + shift, in fp32."""
    normed = _by_pass(norm(h.float()), shift)
    return torch.addcmul(shift, normed, 1 + scale).flatten(0, 1).type_as(h)


@stage
def _self_attention(
    block: Any, h: Tensor, modulation: Tensor, rotation: Tensor, additions: Additions | None
) -> Tensor:
    shift, scale, gate = (block.scale_shift_table + modulation).chunk(6, dim=2)[:3]
    layer, x = block.attn1, modulate(block.norm1, h, shift, scale).flatten(1, 2)
    q = _rotate(layer.norm_q(layer.to_q(x)), rotation, layer.heads)
    k = _rotate(layer.norm_k(layer.to_k(x)), rotation, layer.heads)
    if additions is None:
        update = layer.to_out[0](_attend(layer, q, k, layer.to_v(x)))
    else:
        v = _adapted(layer.to_v, x, additions.value, additions.tokens)
        update = _adapted(
            layer.to_out[0], _attend(layer, q, k, v), additions.output, additions.tokens
        )
    return _add_gated(h, update.view_as(h), gate)


@stage
def _cross_attention(
    block: Any, h: Tensor, keys: Tensor, values: Tensor, log_counts: Tensor
) -> Tensor:
    layer, x = block.attn2, block.norm2(h).flatten(1, 2)
    read = _attend(layer, layer.norm_q(layer.to_q(x)), keys, values, log_counts)
    return h + layer.to_out[0](read).view_as(h)


@stage
def _feed_forward(block: Any, h: Tensor, modulation: Tensor, values: bool) -> Tensor:
    shift, scale, gate = (block.scale_shift_table + modulation).chunk(6, dim=2)[3:]
    widen, _, narrow = block.ffn.net
    inner = widen(modulate(block.norm3, h, shift, scale))
    # If the gate is being trained, its gradient needs the update's values.
    return _add_gated(h, apply_linear(narrow, inner, values or gate.requires_grad), gate)


def _attend(layer: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    q, k, v = (x.unflatten(2, (layer.heads, -1)).transpose(1, 2) for x in (q, k, v))
    mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    return mixed.transpose(1, 2).flatten(2)


def _adapted(projection: Any, x: Tensor, addition: Callable[[Tensor], Tensor], last: int) -> Tensor:
    """projection(x), plus addition(x) on the `last` tokens."""
    return projection(x) + F.pad(addition(x[:, -last:]), (0, 0, x.shape[1] - last, 0))


def _by_pass(h: Tensor, per_sample: Tensor) -> Tensor:
    """`(P · B, …)` as `(P, B, …)`, so that a value per sample broadcasts over guidance passes."""
    return h.unflatten(0, (-1, per_sample.shape[0]))


def _add_gated(h: Tensor, update: Tensor, gate: Tensor) -> Tensor:
    """h + gate · update, in fp32."""
    total = torch.addcmul(_by_pass(h, gate), _by_pass(update, gate), gate)
    return total.flatten(0, 1).type_as(h)


def _rotate(x: Tensor, rotation: Tensor, heads: int) -> Tensor:
    """Turn each pair of channels by `rotation`, `(1, tokens, 1, d/2, 2)` as cosine and sine."""
    pairs = x.float().unflatten(2, (heads, -1, 2))
    if torch.compiler.is_compiling():  # The compiler cannot fuse complex numbers.
        (a, b), (cos, sin) = pairs.unbind(-1), rotation.unbind(-1)
        turned = torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(rotation))
    return turned.flatten(2).type_as(x)
