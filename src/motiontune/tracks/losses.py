"""The structural losses, for each clip.

Displacements are `(B, F − 1, h, w, 2)` in token widths. Confidences `c` and logits are
`(B, F − 1, h, w)`, with c = 0 where a token is invisible.
"""

from torch import Tensor
from torch.nn import functional as F

INVISIBLE_WEIGHT = 0.02


def track_loss(predicted: Tensor, displacement: Tensor, confidence: Tensor) -> Tensor:
    """L_trk = Σ c_i ‖d̂_i − d_i‖² / max(1, Σ c_i)"""
    return _weighted_mean((predicted - displacement).square().sum(dim=-1), confidence)


def visibility_loss(logits: Tensor, confidence: Tensor) -> Tensor:
    """L_vis = Σ w_i BCE(ô_i, o_i) / max(1, Σ w_i), with w_i = c_i if visible, else 0.02"""
    visible = confidence > 0
    errors = F.binary_cross_entropy_with_logits(logits, visible.float(), reduction="none")
    return _weighted_mean(errors, confidence.where(visible, INVISIBLE_WEIGHT))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    tokens = (1, 2, 3)
    return (weights * values).sum(dim=tokens) / weights.sum(dim=tokens).clamp(min=1)
