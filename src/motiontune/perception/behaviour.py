"""The ordered behaviour descriptor `e`, and the controls that have a clip's frames out of order."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from motiontune.video.display import Pixels

_Video = TypeVar("_Video", Tensor, Pixels)
_STRIDES = (1, 2, 4)


def centred(features: Tensor) -> Tensor:
    """`(B, S, …)` less its mean over time, which holds all that stands still."""
    return features - features.mean(1, keepdim=True)


def describe(features: Tensor) -> Tensor:
    """e: a reader's `(B, S, h, w, C)` as unit vectors `(B, n)`, whose dot product is `sim`.

    It joins the grid of features, centred over time, with its differences at strides 1, 2
    and 4. A clip in which nothing changes gives zero.
    """
    grid = centred(features.float())
    parts = [grid, *(grid[:, stride:] - grid[:, :-stride] for stride in _STRIDES)]
    return normalize(torch.cat(parts, dim=1).flatten(1), eps=1e-3)


def action_margin(output: Tensor, target: Tensor, source: Tensor) -> Tensor:
    """cos(e(output), e(target)) − cos(e(output), e(source)), `(B,)`, from the descriptors."""
    return (output * (target - source)).sum(-1)


def disordered(frames: _Video, random: np.random.Generator) -> dict[str, _Video]:
    """The controls of one clip `(T, …)`: played backwards, shuffled, and stuck on one frame."""
    order = np.arange(len(frames))
    orders = {
        "reversed": order[::-1].copy(),
        "shuffled": random.permutation(order),
        "repeated": np.full_like(order, len(order) // 2),
    }
    return {name: frames[picks] for name, picks in orders.items()}
