"""All that is settled about a run before any weights are loaded: its data and its memory."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low, mode
from typing import Generic, TypeVar

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.runtime.compiling import worth_compiling
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.pairs import EditPair
from motiontune.data.split.holdout import Item, Split
from motiontune.devices import working_dtype
from motiontune.geometry import Geometry
from motiontune.training import workers
from motiontune.training.loop import Schedule
from motiontune.training.memory.arithmetic import Passes, Work, training_work
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.duration import COMPILE_SECONDS, Speed
from motiontune.training.memory.estimate import Estimate, Part
from motiontune.training.memory.planner import MemoryPlanner, Shape
from motiontune.training.memory.plans import MemoryPlan
from motiontune.training.runs.lineage import TrainedOn
from motiontune.training.runs.resumed_clips import ResumedClips
from motiontune.training.runs.settings import RunSettings
from motiontune.training.runs.start import RunStart

Resolved = TypeVar("Resolved", bound=RunSettings)


@dataclass(frozen=True)
class RunData(Generic[Item]):
    """The clips or the edit pairs of a run."""

    source: Path
    split: Split[Item]
    fps: float
    listing: str
    """A hash of all the clips or pairs that were found, to notice changes when the run resumes."""
    resumed: ResumedClips | None = None
    notes: list[str] = field(default_factory=list)
    trained_on: TrainedOn | None = None
    """The footage of a LoRA's training clips, and of its warm start's."""

    def shapes(self, *, heldout_too: bool = False) -> Counter[Shape]:
        """How many training windows there are of each length and size."""
        items = self.split.all if heldout_too else self.split.training
        each = ([item.target] if isinstance(item, EditPair) else item.windows for item in items)
        return Counter((window.frames, window.size) for windows in each for window in windows)

    def largest(self, geometry: Geometry) -> Shape:
        return max(self.shapes(heldout_too=True), key=lambda shape: geometry.tokens(*shape))

    @property
    def usual_window(self) -> Shape:
        """The commonest size, and the median length at it. Stills count only without videos."""
        shapes = list(self.shapes().elements())
        shapes = [shape for shape in shapes if shape[0] > 1] or shapes
        usual = mode(size for _, size in shapes)
        return median_low(frames for frames, size in shapes if size == usual), usual


@dataclass(frozen=True)
class RunPlan(Generic[Resolved, Item]):
    start: RunStart
    settings: Resolved
    """With every default filled in, as `run.json` records them."""
    pretrained: Pretrained
    data: RunData[Item]
    planner: MemoryPlanner
    memory: MemoryPlan
    steps: int

    @property
    def cost(self) -> StepCost:
        return self.memory.cost

    @property
    def finished(self) -> bool:
        return self.start.step == self.steps

    @property
    def total_parameters(self) -> int:
        return self.cost.trainable + self.cost.experts * self.cost.frozen

    @property
    def frames_flag(self) -> str:
        """The flag that shortens this run's windows. An editor has no --max-frames."""
        is_free = self.start.kind == "lora" and not dict(self.settings)["frames"]
        return "--max-frames" if is_free else "--frames"

    @property
    def refusal(self) -> str | None:
        """Why the memory cannot hold this job, and the setting that would fit."""
        geometry, flag = self.pretrained.geometry, self.frames_flag
        return self.planner.refusal(self.memory, geometry, self.data.largest(geometry), flag)

    @property
    def usual_tokens(self) -> int:
        """The mean tokens of a training sample. An editor's sample is a source and a target."""
        tokens, shapes = self.pretrained.geometry.tokens, self.data.shapes()
        total = sum(tokens(*shape) * count for shape, count in shapes.items())
        return self.cost.streams * total // shapes.total()

    def _compiles(self, samples: int) -> bool:
        """Whether to compile a job that sends that many samples through the model in all."""
        tokens = samples / workers.count() * self.usual_tokens
        here = self.planner.is_here
        return here and worth_compiling(self.pretrained.dimensions, self.cost.device, tokens)

    def sample_work(self, extra: Passes) -> Work:
        """The mean work of training on one sample."""
        cost, shapes, total = self.cost, self.data.shapes(), Work()
        for shape, count in shapes.items():
            tokens = cost.streams * self.pretrained.geometry.tokens(*shape)
            total += count * training_work(cost.dimensions, tokens, self.memory.recomputed, extra)
        return 1 / shapes.total() * total

    def parts(self, batch_size: int, extra: Passes, others: Mapping[str, Work]) -> dict[str, Part]:
        """The cost of the steps that are left, as "training", and of the run's `others` work.

        The workers share the steps. The rest is timed as if one worker did it all.
        """
        steps = max(self.steps - self.start.step, 0)
        training = steps * batch_size * self.sample_work(extra)
        works = {"training": training, **others}
        if not self.planner.is_here:
            return {name: Part(work.flops, None) for name, work in works.items()}
        speed = Speed.measure(replace(self.cost, tokens=self.usual_tokens))
        compiled = steps > 0 and self._compiles(batch_size * self.steps)
        seconds = {name: speed.seconds(work) for name, work in others.items()}
        seconds["training"] = speed.seconds(training, compiled) / workers.count()
        if compiled:
            seconds["training"] += COMPILE_SECONDS
        return {name: Part(work.flops, seconds[name]) for name, work in works.items()}

    def seconds(self, batch_size: int) -> float | None:
        """The time for the steps that are left, if a sample takes one pass each way."""
        return self.parts(batch_size, Passes(), {})["training"].seconds

    def schedule(self, batch_size: int, rate: Callable[[int], float], passes: int) -> Schedule:
        """For the main phase, which sends a batch through the model `passes` times in all."""
        dtype = str(working_dtype(self.cost.device)).removeprefix("torch.")
        return Schedule(
            self.steps,
            batch_size,
            rate,
            recomputed=self.memory.recomputed,
            compiled=self._compiles(passes * batch_size),
            share=self.cost.clips,
            precision=f"{dtype} over fp8 weights" if self.cost.fp8 else dtype,
        )

    def pipeline(self) -> Pipeline:
        return Pipeline(self.pretrained, self.cost.device, self.cost.fp8, self.cost.offloaded)

    def estimate(self, seconds: float | None, parts: Mapping[str, Part] = {}) -> Estimate:
        return Estimate(
            trainable_parameters=self.cost.trainable,
            total_parameters=self.total_parameters,
            sample="pair" if self.start.kind == "editor" else "clip",
            clips=len(self.data.split.training),
            heldout_clips=len(self.data.split.heldout),
            shapes={f"{t}x{h}x{w}": n for (t, (h, w)), n in self.data.shapes().most_common()},
            fps=self.data.fps,
            steps=self.steps,
            device=str(self.cost.device),
            checkpointed_blocks=self.memory.recomputed,
            offloaded_blocks=self.cost.offloaded,
            fp8=self.cost.fp8,
            seconds=seconds,
            flops=sum(part.flops for part in parts.values()) if parts else None,
            parts=dict(parts),
            memory_bytes=self.memory.device_bytes,
            free_bytes=self.planner.budget.device,
            host_memory_bytes=self.cost.host_bytes,
            refusal=self.refusal,
            settings=self.settings.model_dump(),
        )
