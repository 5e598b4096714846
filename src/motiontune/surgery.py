"""One-sided gradient surgery: an auxiliary gradient may help the primary one, never oppose it."""

import torch
from torch import Tensor


def project(auxiliary: Tensor, primary: Tensor, cap: float | None = None) -> Tensor:
    """g_s without its component against g_f. Both are flat, and g_f itself is never changed.

        if g_f·g_s < 0:   g_s ← g_s − (g_f·g_s) / (‖g_f‖² + ε) · g_f

    With `cap`, the result is then shrunk, never enlarged, to at most `cap` times the norm of g_f.
    """
    # ε only has to keep 0/0 away. A usual 1e-12 would leave small gradients in conflict.
    epsilon = torch.finfo(primary.dtype).tiny
    overlap = (primary @ auxiliary).clamp(max=0) / (primary @ primary + epsilon)
    projected = auxiliary - overlap * primary
    if cap is None:
        return projected
    return projected * (cap * primary.norm() / (projected.norm() + epsilon)).clamp(max=1)


def size_ratio(auxiliary: Tensor, primary: Tensor) -> Tensor:
    """‖g_s‖ / ‖g_f‖, or 0 if g_f is zero."""
    return (auxiliary.norm() / primary.norm()).nan_to_num(0, posinf=0)


def cosine(auxiliary: Tensor, primary: Tensor) -> Tensor:
    """The cosine of two flat gradients, 0 if either is zero. Below zero, they conflict."""
    lengths = primary.norm() * auxiliary.norm()
    return primary @ auxiliary / lengths.clamp(min=torch.finfo(primary.dtype).tiny)
