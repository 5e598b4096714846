"""The two modules at the tap. Both take tokens `(…, D)`, and keep their weights in fp32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.randomness import initial_weight

BOTTLENECK = 128


class Head(nn.Module):
    """(d̂, ô) = Linear(LN(h)). It starts by predicting that nothing moves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.weight = nn.Parameter(torch.zeros(3, width))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The displacement `(…, 2)` and the visibility logit `(…)`."""
        output = F.linear(self.norm(h.float()), self.weight, self.bias)
        return output[..., :2], output[..., 2]


class Feedback(nn.Module):
    """h' − h = tanh(g) · W_up SiLU(W_down LN(h))

    Only g starts at zero. Were W_up zero too, neither would ever get a gradient.
    """

    def __init__(self, width: int, seed: int = 0) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.down = nn.Parameter(torch.tensor(initial_weight(seed, "W_down", (BOTTLENECK, width))))
        self.up = nn.Parameter(torch.tensor(initial_weight(seed, "W_up", (width, BOTTLENECK))))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, h: Tensor) -> Tensor:
        code = F.silu(F.linear(self.norm(h.float()), self.down))
        return F.linear(self.gate.tanh() * code, self.up).type_as(h)
