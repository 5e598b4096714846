"""The gradient of one step: surgery on each micro-batch, then accumulation."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from motiontune.surgery import cosine
from motiontune.tape import Tape
from motiontune.training.objective import B, Objective


@dataclass(frozen=True)
class StepGradient:
    flat: Tensor
    """Over `objective.parameters`, in their order."""
    logs: dict[str, Tensor]


def step_gradient(objective: Objective[B], samples: range, checkpoints: int = 0) -> StepGradient:
    """The mean gradient over `samples`, with up to `checkpoints` blocks recomputed."""
    flat: Tensor | None = None
    logged: dict[str, list[tuple[Tensor, int]]] = defaultdict(list)
    for batch in objective.batches(samples):
        gradient, logs = micro_gradient(objective, batch, checkpoints)
        gradient *= len(batch.names) / len(samples)
        flat = gradient if flat is None else flat.add_(gradient)
        for name, value in logs.items():
            logged[name].append((value, len(batch.names)))
    assert flat is not None, "a step has at least one micro-batch"
    means = {
        name: torch.stack([value * count for value, count in entries]).sum()
        / sum(count for _, count in entries)
        for name, entries in logged.items()
    }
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
