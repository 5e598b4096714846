"""The gradient of one step: surgery on each micro-batch, then accumulation over all workers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from motiontune.surgery import cosine, size_ratio
from motiontune.tape import Tape
from motiontune.training import workers
from motiontune.training.objective import B, Objective


@dataclass(frozen=True)
class StepGradient:
    flat: Tensor
    """Over `objective.parameters`, in their order."""
    logs: dict[str, float]
    """Each logged value, averaged over the samples that report it."""


class Feed(Generic[B]):
    """This worker's micro-batches, for samples numbered below `end`.

    Workers take `share` samples each in turn. No micro-batch spans two shares, so gradient surgery
    acts on the same groups of samples however many workers there are.

    Nothing in a step waits for the device, so each micro-batch is read while the device works on
    the one before. `prefetch` does the same across the end of a step.
    """

    def __init__(self, objective: Objective[B], share: int | None = None, end: int = 0) -> None:
        self._objective, self._share, self._end = objective, share, end
        self._started: dict[range, Iterator[B]] = {}

    def batches(self, samples: range) -> Iterator[B]:
        return self._started.pop(samples, None) or self._load(samples)

    def prefetch(self, after: range) -> None:
        """Read the first micro-batch of the next step."""
        samples = range(after.stop, after.stop + len(after))
        if samples.stop <= self._end:
            batches = self._load(samples)
            self._started = {samples: chain(list(islice(batches, 1)), batches)}

    def _load(self, samples: range) -> Iterator[B]:
        share = self._share or len(samples)
        for start in range(workers.rank() * share, len(samples), workers.count() * share):
            yield from self._objective.batches(samples[start : start + share])


def step_gradient(
    objective: Objective[B], samples: range, recomputed: int = 0, feed: Feed[B] | None = None
) -> StepGradient:
    """The mean gradient over `samples`, with up to `recomputed` blocks recomputed."""
    feed = feed or Feed(objective)
    flat, logged = accumulate(objective, feed.batches(samples), len(samples), recomputed)
    feed.prefetch(after=samples)
    # Reading the logs waits for the device, so it is done once, after the prefetch.
    read = torch.stack([value.to(flat.device) for _, value, _ in logged]).tolist() if logged else []
    own = [(name, value, weight) for (name, _, weight), value in zip(logged, read, strict=True)]

    values, weights = defaultdict(list), defaultdict(list)
    for name, value, weight in chain(*workers.gather(own, "training")):
        values[name].append(value)
        weights[name].append(weight)
    workers.add_up(flat, "training")
    means = {name: float(np.average(values[name], weights=weights[name])) for name in values}
    return StepGradient(flat.to(next(iter(objective.parameters.values())).dtype), means)


def accumulate(
    objective: Objective[B], batches: Iterable[B], samples: int, recomputed: int
) -> tuple[Tensor, list[tuple[str, Tensor, int]]]:
    """These batches' part of the mean gradient over `samples` samples, all left on the device.

    The order of the sum depends on the number of workers, and Adam magnifies rounding errors where
    terms nearly cancel. So the sum is in fp64, whose errors vanish when it is cast to fp32. Each
    logged value comes with its name and its batch's size.
    """
    parameters = list(objective.parameters.values())
    wide = torch.float32 if parameters[0].is_mps else torch.float64  # Apple's GPUs have no fp64
    flat = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters), dtype=wide)
    logged = []
    for batch in batches:
        gradient, logs = micro_gradient(objective, batch, recomputed)
        # The weight is rounded to fp32, so that its product with a gradient is exact in fp64.
        flat.add_(gradient, alpha=float(np.float32(len(batch.names) / samples)))
        logged += [(name, value.reshape(()), len(batch.names)) for name, value in logs.items()]
    return flat, logged


def faulty_samples(objective: Objective[B], samples: range, recomputed: int) -> list[str]:
    """The names of those samples whose own gradient is not finite, found by trying each alone."""
    alone = (batch for n in samples for batch in objective.batches(range(n, n + 1)))
    return sorted(
        {
            name
            for batch in alone
            if not micro_gradient(objective, batch, recomputed)[0].norm().isfinite()
            for name in batch.names
        }
    )


def micro_gradient(
    objective: Objective[B], batch: B, recomputed: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """∇θ = g_f + project(g_s) and ∇φ = ∇(L_primary + L_auxiliary), flat, with the logs."""
    tape = Tape(recomputed)
    losses = objective.losses(batch, tape)
    logs = {name: value.detach().float() for name, value in losses.logs.items()}
    parameters = list(objective.parameters.values())
    if losses.auxiliary is None or objective.surgery is None:
        total = losses.primary if losses.auxiliary is None else losses.primary + losses.auxiliary
        return tape.gradients([total], parameters)[0], logs

    primary, auxiliary = tape.gradients([losses.primary, losses.auxiliary], parameters)
    shared = slice(sum(parameter.numel() for parameter in objective.shared.values()))
    logs["cosine"] = cosine(auxiliary[shared], primary[shared])
    logs["conflict"] = (logs["cosine"] < 0).float()
    logs["gradient_ratio"] = size_ratio(auxiliary[shared], primary[shared])
    auxiliary[shared] = objective.surgery(auxiliary[shared], primary[shared])
    return primary.add_(auxiliary), logs
