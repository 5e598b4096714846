"""A running average of the weights, which is what a run evaluates and publishes.

At a constant learning rate the weights keep fluctuating, which blurs their videos. Averaging cures
that. So would a decaying rate, but it needs the final step to be known, and a run can be extended.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch.nn import Parameter

_POWER = 8
"""Step k counts in proportion to about k⁸, so the average spans the last tenth of any run."""


class Average:
    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._parameters = parameters
        self.weights = {name: parameter.detach().clone() for name, parameter in parameters.items()}

    def update(self, step: int) -> None:
        latest = [self._parameters[name].detach() for name in self.weights]
        if latest:
            torch._foreach_lerp_(
                list(self.weights.values()), latest, (_POWER + 1) / (_POWER + step)
            )

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within this context, the parameters hold their averages."""
        latest = {name: parameter.data for name, parameter in self._parameters.items()}
        for name, parameter in self._parameters.items():
            parameter.data = self.weights[name]
        try:
            yield
        finally:
            for name, parameter in self._parameters.items():
                parameter.data = latest[name]
