"""The losses on the decoded clean prediction V̂. Videos are `(B, T, H, W, 3)`, from 0 to 255."""

import torch
from torch import Tensor
from torch.nn import functional as F

from motiontune.geometry import evenly_spaced

PRESERVATION_CAP = 0.25
"""The preservation gradient is at most this share of the behaviour gradient's RMS."""

_DISCRIMINATION = 0.1
_TEMPERATURE = 0.1
_PATCHES_ACROSS = 8
_CELLS_IN_A_PATCH = 2
_COMPARED_FRAMES = 5


def action_loss(predicted: Tensor, references: Tensor) -> Tensor:
    """L_act = 1 − γ₊ − λ_disc · log softmax(γ / τ)₊ for each sample, with γ_j = sim(e(V̂), e(V_j)).

    Args:
        predicted: e(V̂), `(B, n)`.
        references: `(B, J, n)`: the demonstration's descriptor, then those of the source and of
            the demonstration reversed and shuffled.
    """
    similarity = torch.einsum("bn,bjn->bj", predicted, references.detach())
    chosen = (similarity / _TEMPERATURE).log_softmax(dim=1)[:, 0]
    return 1 - similarity[:, 0] - _DISCRIMINATION * chosen


def appearance(videos: Tensor) -> Tensor:
    """What preservation compares: five frames at 16 × 16, `(B, 5, 3, 16, 16)`, from 0 to 1."""
    picks = evenly_spaced(videos.shape[1], _COMPARED_FRAMES)
    pixels = videos[:, picks].flatten(0, 1).movedim(-1, 1) / 255
    small = F.adaptive_avg_pool2d(pixels, _PATCHES_ACROSS * _CELLS_IN_A_PATCH)
    return small.unflatten(0, (len(videos), -1))


def preservation_loss(predicted: Tensor, source: Tensor) -> Tensor:
    """For each sample, a distance between two `appearance`s that ignores place and time.

    It adds the distance between their sets of patches (from each patch to the nearest of the other
    clip, both ways) to that between the means and the covariances of their colours.
    """
    patches = [
        F.pixel_unshuffle(each, _CELLS_IN_A_PATCH).movedim(2, -1).flatten(1, 3)
        for each in (predicted, source)
    ]
    apart = torch.cdist(*patches).square()  # type: ignore[arg-type]
    sets = apart.amin(1).mean(1) + apart.amin(2).mean(1)
    return sets + (_colour_statistics(predicted) - _colour_statistics(source)).abs().sum(1)


def _colour_statistics(frames: Tensor) -> Tensor:
    colours = frames.movedim(2, 1).flatten(2)
    return torch.cat([colours.mean(2), torch.vmap(torch.cov)(colours).flatten(1)], dim=1)
