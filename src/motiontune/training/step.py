"""The gradient of one step: surgery on each micro-batch, then accumulation over all workers."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor

from motiontune.surgery import cosine
from motiontune.tape import Tape
from motiontune.training import workers
from motiontune.training.objective import B, Objective


@dataclass(frozen=True)
class StepGradient:
    flat: Tensor
    """Over `objective.parameters`, in their order."""
    logs: dict[str, float]
    """Each one's mean over the samples that have it."""


def step_gradient(
    objective: Objective[B], samples: range, checkpoints: int = 0, share: int | None = None
) -> StepGradient:
    """The mean gradient over `samples`, with up to `checkpoints` blocks recomputed.

    Workers take `share` samples each in turn. No micro-batch spans two shares, so the number of
    workers does not change what is projected together.
    """
    share = share or len(samples)
    parameters = list(objective.parameters.values())
    flat = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
    logged: list[tuple[str, Tensor, int]] = []
    for start in range(workers.rank() * share, len(samples), workers.count() * share):
        for batch in objective.batches(samples[start : start + share]):
            gradient, logs = micro_gradient(objective, batch, checkpoints)
            flat.add_(gradient, alpha=len(batch.names) / len(samples))
            logged += [(name, value, len(batch.names)) for name, value in logs.items()]

    values, weights = defaultdict(list), defaultdict(list)
    own = [(name, value.item(), weight) for name, value, weight in logged]
    for name, value, weight in chain(*workers.gather(own, "training")):
        values[name].append(value)
        weights[name].append(weight)
    workers.add_up(flat, "training")
    means = {name: float(np.average(values[name], weights=weights[name])) for name in values}
    return StepGradient(flat, means)


def faulty_samples(objective: Objective[B], samples: range, checkpoints: int) -> list[str]:
    """The names of those samples whose own gradient is not finite, found by trying each alone."""
    alone = (batch for n in samples for batch in objective.batches(range(n, n + 1)))
    return sorted(
        {
            name
            for batch in alone
            if not micro_gradient(objective, batch, checkpoints)[0].norm().isfinite()
            for name in batch.names
        }
    )


def micro_gradient(
    objective: Objective[B], batch: B, checkpoints: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """∇θ = g_f + project(g_s) and ∇φ = ∇(L_primary + L_auxiliary), flat, with the logs."""
    tape = Tape(checkpoints)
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
    auxiliary[shared] = objective.surgery(auxiliary[shared], primary[shared])
    return primary.add_(auxiliary), logs
