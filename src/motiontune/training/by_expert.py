"""Training a model's experts in one run: each has its own objective, and its own micro-batches."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from motiontune.tape import Tape
from motiontune.training.objective import Losses, NamedBatch, Objective


class ExpertBatch(NamedBatch, Protocol):
    @property
    def expert(self) -> int:
        """The place of the expert whose noise levels these samples have."""


E = TypeVar("E", bound=ExpertBatch)


class ByExpert(Objective[E]):
    """The sum of the experts' objectives. A micro-batch reaches one, and leaves the rest at zero.

    Args:
        objectives: Each expert's, by the prefix of its parameters' names. All draw the same
            batches.
        bring: Puts an expert on the device, where it stays through the backward pass.
    """

    def __init__(
        self, objectives: Mapping[str, Objective[E]], bring: Callable[[int], object]
    ) -> None:
        self._objectives, self._bring = list(objectives.values()), bring
        named = objectives.items()
        self.shared = {prefix + k: v for prefix, own in named for k, v in own.shared.items()}
        self.private = {prefix + k: v for prefix, own in named for k, v in own.private.items()}
        self._sizes = [sum(v.numel() for v in own.shared.values()) for own in self._objectives]
        self._projections = [own.surgery for own in self._objectives if own.surgery]
        if self._projections:
            self.surgery = self._project

    def batches(self, samples: range) -> Iterable[E]:
        return self._objectives[0].batches(samples)

    def losses(self, batch: E, tape: Tape) -> Losses:
        self._bring(batch.expert)
        return self._objectives[batch.expert].losses(batch, tape)

    def _project(self, auxiliary: Tensor, primary: Tensor) -> Tensor:
        parts = auxiliary.split(self._sizes), primary.split(self._sizes)
        return torch.cat([own(a, p) for own, a, p in zip(self._projections, *parts, strict=True)])
