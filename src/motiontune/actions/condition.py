"""The condition `K`: a demonstration's anchor and compressed features, aligned to the tokens."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.perception.behaviour import centred

PHASES = 2
"""A latent frame holds four frames, and reads `K` in the middle of each half of them."""


def principal_axes(batches: Iterable[Tensor], count: int) -> Tensor:
    """`(C, count)`: the leading axes of time-centred `(B, S, h, w, C)`, at a mean square of 1."""
    moments, total = torch.zeros(()), 0
    for features in batches:
        rows = centred(features.float()).flatten(0, -2)
        moments, total = moments + (rows.T @ rows).double().cpu(), total + len(rows)
    variances, axes = (each[..., -count:] for each in torch.linalg.eigh(moments / total))
    return (axes.flip(1) / variances.mean().clamp(min=1e-12).sqrt()).float()


def compress(features: Tensor, axes: Tensor) -> Tensor:
    """`(B, S, h, w, C)` to `(B, S, h, w, c)`, centred over time."""
    return centred(features.float()) @ axes


def condition(anchor: Tensor | None, compressed: Tensor, grid: tuple[int, int, int]) -> Tensor:
    """k for each token of a `grid` of frames, rows and columns: `(B, tokens, PHASES · (a + c))`.

    The demonstration is stretched over the output's whole duration and frame. Each token takes the
    normalised anchor `(B, S, a)` of its moment, and the features of its moment and place.
    """
    parts = [compressed]
    if anchor is not None:
        normalised = F.layer_norm(anchor, anchor.shape[-1:])
        parts.insert(0, normalised[:, :, None, None].expand(*compressed.shape[:-1], -1))
    frames, rows, columns = grid
    # Later latent frames share the duration equally. The first is the instant that it begins.
    size = max(frames - 1, 1) * PHASES, rows, columns
    later = F.interpolate(torch.cat(parts, -1).movedim(-1, 1), size, mode="trilinear")
    phases = torch.cat([later[:, :, :1].expand(-1, -1, PHASES, -1, -1), later], dim=2)
    by_frame = phases[:, :, : frames * PHASES].unflatten(2, (frames, PHASES))
    return by_frame.permute(0, 2, 4, 5, 3, 1).flatten(4).flatten(1, 3).detach()
