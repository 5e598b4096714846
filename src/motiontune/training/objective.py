"""What the training loop needs from a method: its parameters, batches and losses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from torch import Tensor
from torch.nn import Parameter

from motiontune.tape import Tape


class NamedBatch(Protocol):
    """The samples of one forward pass."""

    @property
    def names(self) -> Sequence[str]:
        """A name for each sample, to say which one went wrong."""


B = TypeVar("B", bound=NamedBatch)


@dataclass(frozen=True)
class Losses:
    """Means over a micro-batch."""

    primary: Tensor
    auxiliary: Tensor | None = None
    logs: Mapping[str, Tensor] = field(default_factory=dict)
    """Scalars for `metrics.jsonl`."""


class Projection(Protocol):
    def __call__(self, auxiliary: Tensor, primary: Tensor) -> Tensor:
        """The part of the flat auxiliary gradient to keep."""


class Objective(Generic[B]):
    """Subclasses name their parameters and turn samples into losses. The loop does the rest."""

    shared: Mapping[str, Parameter]
    """θ: for these, surgery projects the auxiliary gradient before it is added."""
    private: Mapping[str, Parameter] = {}
    """φ: these get the plain sum of both gradients."""
    surgery: Projection | None = None

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**self.shared, **self.private}

    def batches(self, samples: range) -> Iterable[B]:
        """The micro-batches that hold these samples. A sample depends on its number alone."""
        raise NotImplementedError

    def losses(self, batch: B, tape: Tape) -> Losses:
        raise NotImplementedError
