"""Fitting a run into the machine's memory, or saying why it cannot fit and what would."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import torch

from motiontune.devices import pick_device, release_memory
from motiontune.errors import InputError
from motiontune.geometry import Geometry, Size
from motiontune.progress import say_once
from motiontune.training import workers
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.estimate import GIB
from motiontune.training.memory.plans import Budget, Forced, MemoryPlan, plan_memory
from motiontune.training.runs.settings import RunSettings

Shape = tuple[int, Size]
"""A window's frames and size."""


@dataclass(frozen=True)
class MemoryPlanner:
    """Fits a job into the memory of the device that it would run on."""

    device: torch.device
    is_here: bool
    """False if a dry run plans for a card that this machine lacks."""
    budget: Budget
    steady_budget: Budget
    """A budget that is the same from day to day. It decides the choices that change the result."""
    forced: Forced
    resuming: bool
    """Whether the run has taken steps, and so must keep its precision and its windows."""

    @classmethod
    def find(cls, chosen: RunSettings, *, resuming: bool, dry_run: bool) -> Self:
        """Join any other workers, and measure this machine. A dry run may name another card."""
        forced = Forced(chosen.checkpointed_blocks, chosen.offloaded_blocks, chosen.fp8)
        stated = Budget.stated(chosen.memory or 0, chosen.host_memory)
        if dry_run and chosen.memory and chosen.device in (None, "cuda"):
            return cls(torch.device("cuda"), False, stated, stated, forced, resuming)

        device = workers.join(pick_device(chosen.device))
        _require_supported(forced, device)
        release_memory(device)  # A study's previous run may still hold some.

        def limited(budget: Budget) -> Budget:
            own = min(budget.device, stated.device) if chosen.memory else budget.device
            return Budget(own, stated.host or budget.host)

        now, steady = (limited(Budget.measure(device, steady)) for steady in (False, True))
        return cls(device, True, now, steady, forced, resuming)

    def plan_step(
        self, cost: StepCost, batch_size: int, micro_batch_size: int | None
    ) -> MemoryPlan:
        """Plan for the given micro-batch, or else for the largest that fits, up to `cost.clips`.

        Each worker recomputes and offloads as it needs, but all use fp8 if any must.
        """
        clips = min(micro_batch_size or self.affordable_clips(cost), batch_size)
        if batch_size <= clips * (workers.count() - 1):
            say_once(
                f"Some workers will idle. Use --batch-size {clips * workers.count()} or more, or a "
                "smaller --micro-batch-size."
            )
        cost = replace(cost, clips=clips)
        own = plan_memory(cost, self.budget, self.forced)
        fp8 = any(workers.gather(own.cost.fp8, "planning"))
        return plan_memory(cost, self.budget, replace(self.forced, fp8=fp8)) if fp8 else own

    def affordable_size(
        self, cost: StepCost, geometry: Geometry, choices: Mapping[Size, Iterable[Shape]]
    ) -> Size:
        """The largest of these sizes at which each window fits, or else the smallest."""

        def fits(size: Size) -> bool:
            tokens = max(geometry.tokens(*shape) for shape in choices[size])
            return self._steady._holds(replace(cost, tokens=tokens, clips=1))

        return min(workers.gather(max(filter(fits, choices), default=min(choices)), "planning"))

    def affordable_frames(
        self, cost: StepCost, geometry: Geometry, shapes: Iterable[Shape]
    ) -> int | None:
        """The longest window that fits, if some of these would not."""
        longest = {size: frames for frames, size in sorted(shapes)}
        limits = [
            (n, self._steady._most_frames(cost, geometry, (n, size))) for size, n in longest.items()
        ]
        own = [most for frames, most in limits if most and most < frames]
        return min(chain(*workers.gather(own, "planning")), default=None)

    def affordable_clips(self, cost: StepCost) -> int:
        """The largest micro-batch that fits, up to that of `cost`."""
        fewer = (n for n in range(cost.clips, 1, -1) if self._steady._holds(replace(cost, clips=n)))
        return min(workers.gather(next(fewer, 1), "planning"))

    def refusal(
        self, plan: MemoryPlan, geometry: Geometry, largest: Shape, flag: str
    ) -> str | None:
        """Why the memory cannot hold `plan`, if it cannot, with the setting that would fit.

        Args:
            flag: The flag to suggest for shorter windows.
        """
        if plan.fits(self.budget):
            return None
        if remedy := next(self._remedies(plan.cost, geometry, largest, flag), None):
            return f"This job needs {self._shortages(plan)[0]}. {remedy}"
        return self._refusal_at_any_size(plan.cost)

    def _shortages(self, plan: MemoryPlan) -> list[str]:
        """What `plan` needs of each memory that is too small for it."""
        short = []
        if plan.device_bytes > self.budget.device:
            place = f"on {self.device}" if plan.cost.has_own_memory else "of main memory"
            short.append((plan.device_bytes, place, self.budget.device))
        if self.budget.host is not None and plan.cost.host_bytes > self.budget.host:
            short.append((plan.cost.host_bytes, "of main memory for each worker", self.budget.host))
        return [
            f"{needed / GIB:.1f} GiB {place}, which has {free / GIB:.1f} GiB free"
            for needed, place, free in short
        ]

    def _refusal_at_any_size(self, cost: StepCost) -> str:
        """For a model whose weights do not fit, so that smaller clips cannot help."""
        least = plan_memory(_smallest(cost), self.budget, Forced(fp8=self.forced.fp8))
        if least.cost.has_own_memory and least.device_bytes > self.budget.device:
            remedy = "Use a smaller model, or a card with more memory."
        elif workers.on_host() > 1:
            remedy = "Start fewer workers on this machine, add main memory, or use a smaller model."
        else:
            remedy = "Close other programs, add main memory, or use a smaller model."
        needs = ", and ".join(self._shortages(least))
        return (
            f"This job needs at least {needs}. That is for the model itself, "
            f"however small the clips are. {remedy}"
        )

    @property
    def _steady(self) -> Self:
        """The planner for choices that change the result. It ignores the --…-blocks flags."""
        return replace(self, budget=self.steady_budget, forced=Forced(fp8=self.forced.fp8))

    def _holds(self, cost: StepCost) -> bool:
        return plan_memory(cost, self.budget, self.forced).fits(self.budget)

    def _remedies(
        self, cost: StepCost, geometry: Geometry, largest: Shape, flag: str
    ) -> Iterator[str]:
        """The changes that would make the job fit, starting with the smallest."""
        free = Forced(fp8=self.forced.fp8)
        if (plan := plan_memory(cost, self.budget, free)).fits(self.budget):
            counts = {"checkpointed": plan.recomputed, "offloaded": plan.cost.offloaded}
            given = [kind for kind in counts if getattr(self.forced, f"{kind}_blocks") is not None]
            yield "Use " + " ".join(f"--{kind}-blocks {counts[kind]}" for kind in given) + "."
        anew = " in a new run" if self.resuming else ""
        rounded = replace(self, forced=replace(self.forced, fp8=True))
        if self.device.type != "mps" and rounded._holds(cost):
            yield f"Use --fp8{anew}."
        if frames := self._most_frames(cost, geometry, largest):
            alone = " --micro-batch-size 1" if cost.clips > 1 else ""
            yield f"Use {flag} {frames}{alone}{anew}."
        if replace(self, forced=free)._holds(_smallest(cost)):
            yield "Use a smaller --size, a smaller model or a machine with more memory."
        if self.device.type != "mps" and rounded._holds(_smallest(cost)):
            yield f"Use --fp8 with a smaller --size or {flag}{anew}."

    def _most_frames(self, cost: StepCost, geometry: Geometry, shape: Shape) -> int | None:
        """The longest single clip that fits, up to `shape`. None if only a still would fit."""
        for frames in range(shape[0], 1, -geometry.time_stride):
            alone = replace(cost, tokens=cost.streams * geometry.tokens(frames, shape[1]), clips=1)
            if self._holds(alone):
                return frames
        return None


def _smallest(cost: StepCost) -> StepCost:
    """The same model on one token."""
    return replace(cost, tokens=1, clips=1, other_clip_bytes=0)


def _require_supported(forced: Forced, device: torch.device) -> None:
    if forced.offloaded_blocks and device.type != "cuda":
        raise InputError(
            f"Blocks are offloaded to main memory, and {device} has no other. "
            "Drop --offloaded-blocks."
        )
    if forced.fp8 and device.type == "mps":
        raise InputError("Apple devices have no fp8. Use --no-fp8, or --device cpu.")
