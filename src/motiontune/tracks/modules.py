"""The modules at the tap. All take tokens `(…, D)`, and keep their weights in fp32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from motiontune.finetune.adapters import ModuleKinds, TapResidual
from motiontune.randomness import initial_weight

BOTTLENECK = 128


class Readout(nn.Module):
    """Linear(LN(h)), which starts at zero."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.weight = nn.Parameter(torch.zeros(outputs, width))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def read(self, h: Tensor) -> Tensor:
        return F.linear(self.norm(h.float()), self.weight, self.bias)


class Head(Readout):
    """(d̂, ô) = Linear(LN(h)). It starts by predicting that nothing moves."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 3)

    def forward(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The displacement `(…, 2)` and the visibility logit `(…)`."""
        output = self.read(h)
        return output[..., :2], output[..., 2]


class Feedback(TapResidual):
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


TAP_MODULES: ModuleKinds = {"head": Head, "feedback": Feedback, "signal": None}
"""The modules that a run's weights may hold beside the LoRA."""
