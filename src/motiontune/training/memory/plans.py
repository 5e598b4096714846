"""Choosing how a job fits its memory: checkpoint blocks, then offload them, and only then fp8."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import torch

from motiontune.devices import USABLE_MEMORY, free_memory, total_memory
from motiontune.training import workers
from motiontune.training.memory.cost import StepCost

_HOST = torch.device("cpu")


class Budget(NamedTuple):
    """The bytes that one worker may fill."""

    device: int
    host: int | None = None
    """Main memory beside a GPU. None if it is not known."""

    @classmethod
    def measure(cls, device: torch.device, steady: bool = False) -> Self:
        """The budget that the memory which is free now allows.

        Args:
            steady: Cap it at a fixed share of the total, so that it is the same from day to day.
        """

        def usable(place: torch.device) -> int:
            free = free_memory(place)
            most = min(free, USABLE_MEMORY * total_memory(place)) if steady else free
            return int(USABLE_MEMORY * most) // (1 if place.type == "cuda" else workers.on_host())

        return cls(usable(device), usable(_HOST))

    @classmethod
    def stated(cls, device_gb: float, host_gb: float | None = None) -> Self:
        """The budget of an idle machine of this size. A card that is sold as 16 GB has 16 GiB."""
        host = (
            None if host_gb is None else int(USABLE_MEMORY * host_gb * 2**30) // workers.on_host()
        )
        return cls(int(USABLE_MEMORY * device_gb * 2**30), host)


@dataclass(frozen=True)
class Forced:
    """What the user has settled. The plan chooses whatever is None."""

    checkpointed_blocks: int | None = None
    offloaded_blocks: int | None = None
    fp8: bool | None = None


class MemoryPlan(NamedTuple):
    cost: StepCost
    """The step's cost, with the planned fp8 and offloading."""
    recomputed: int

    @property
    def device_bytes(self) -> int:
        return self.cost.peak_bytes(self.recomputed)

    def fits(self, budget: Budget) -> bool:
        on_host = budget.host is None or self.cost.host_bytes <= budget.host
        return on_host and self.device_bytes <= budget.device


def plan_memory(cost: StepCost, budget: Budget, forced: Forced) -> MemoryPlan:
    """The first plan that fits. Failing that, the one that comes nearest, for the refusal."""
    plans = list(_in_order(cost, budget, forced))
    fitting = next((plan for plan in plans if plan.fits(budget)), None)
    on_device = [plan for plan in plans if plan.device_bytes <= budget.device]
    return (
        fitting
        or min(on_device, key=lambda plan: plan.cost.host_bytes, default=None)
        or min(plans, key=lambda plan: plan.device_bytes)
    )


def _in_order(cost: StepCost, budget: Budget, forced: Forced) -> Iterator[MemoryPlan]:
    """The possible plans, best first: without fp8 before with it, then by the least offloading."""
    blocks = cost.dimensions.blocks
    roundings, offloads = (
        ([False, True], range(blocks + 1)) if cost.has_own_memory else ([False], [0])
    )
    for fp8, offloaded in product(
        roundings if forced.fp8 is None else [forced.fp8],
        offloads if forced.offloaded_blocks is None else [min(forced.offloaded_blocks, blocks)],
    ):
        stored, count = replace(cost, fp8=fp8, offloaded=offloaded), forced.checkpointed_blocks
        if count is None:
            count = stored.fewest_recomputed(budget.device)
        yield MemoryPlan(stored, blocks if count is None else min(count, blocks))
