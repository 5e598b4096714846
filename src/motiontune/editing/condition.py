"""The condition `K`: a demonstration's anchor and compressed features, aligned to the tokens."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.perception.behaviour import centred

_PHASES = 2
"""`K` is sampled at two moments in each latent frame: the middle of each half of its 4 frames."""
_PLACES = 2
"""`K` is sampled at 2 × 2 places in each token, to locate motion more finely than a token."""


def principal_axes(batches: Iterable[Tensor], count: int) -> Tensor:
    """`(C, count)`: the PCA of time-centred features `(B, S, h, w, C)`, scaled to unit variance."""
    moments, total = torch.zeros(()), 0
    for features in batches:
        rows = centred(features.float()).flatten(0, -2)
        moments, total = moments + (rows.T @ rows).double().cpu(), total + len(rows)
    variances, axes = (each[..., -count:] for each in torch.linalg.eigh(moments / total))
    return (axes.flip(1) / variances.mean().clamp(min=1e-12).sqrt()).float()


def condition(anchor: Tensor | None, compressed: Tensor, grid: tuple[int, int, int]) -> Tensor:
    """k for each token of a `grid` of frames, rows and columns: `(B, tokens, condition_width)`.

    The demonstration is stretched over the output's whole duration and frame. Each token takes the
    features `(B, S, h, w, c)` of its moment and place, and the normalised anchor `(B, S, a)` of its
    moment.
    """
    frames, rows, columns = grid
    parts = [_per_token(compressed, grid, _PLACES)]
    if anchor is not None:
        normalised = F.layer_norm(anchor, anchor.shape[-1:])[:, :, None, None]
        parts.append(_per_token(normalised, (frames, 1, 1), 1).expand(-1, -1, rows, columns, -1))
    return torch.cat(parts, dim=-1).flatten(1, 3).detach()


def condition_width(anchor: int, compressed: int) -> int:
    return _PHASES * (_PLACES**2 * compressed + anchor)


def _per_token(values: Tensor, grid: tuple[int, int, int], places: int) -> Tensor:
    """`(B, S, h, w, c)` to `(B, *grid, phases · places² · c)`."""
    frames, rows, columns = grid
    # Later latent frames share the duration equally. The first is the instant that it begins.
    size = max(frames - 1, 1) * _PHASES, rows * places, columns * places
    later = F.interpolate(values.movedim(-1, 1), size, mode="trilinear").movedim(1, -1)
    phases = torch.cat([later[:, :1].expand(-1, _PHASES, -1, -1, -1), later], dim=1)
    cells = phases[:, : frames * _PHASES].reshape(
        len(values), frames, _PHASES, rows, places, columns, -1
    )
    return cells.permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
