"""From settings and config files to all that a run needs to know. No model weights are read."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low, mode

from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.backbone.runtime.compiling import worth_compiling
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.files.cache import Cache
from motiontune.finetune.adapters import Adapters
from motiontune.progress import counted, say_once
from motiontune.training import workers
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.duration import COMPILE_SECONDS, seconds_per_clip
from motiontune.training.memory.planner import MemoryPlanner, Shape
from motiontune.training.memory.plans import MemoryPlan
from motiontune.training.runs.base_model import name_long_captions, window_request
from motiontune.training.runs.record import RunRecord
from motiontune.workflows.train import method
from motiontune.workflows.train.clips import RunClips, new_clips, resumed_clips
from motiontune.workflows.train.results import Estimate
from motiontune.workflows.train.settings import ResolvedSettings, TrainSettings


@dataclass(frozen=True)
class TrainingPlan:
    settings: ResolvedSettings
    pretrained: Pretrained
    clips: RunClips
    adapters: Adapters
    """As they stand at step 0."""
    planner: MemoryPlanner
    memory: MemoryPlan
    notes: list[str]
    finished: bool
    """Whether the run has taken all its steps already, so that nothing of the plan is news."""

    @property
    def training(self) -> list[Clip]:
        return self.clips.split.training

    @property
    def heldout(self) -> list[Clip]:
        return self.clips.split.heldout

    @property
    def cost(self) -> StepCost:
        return self.memory.cost

    @property
    def total_parameters(self) -> int:
        return self.cost.trainable + self.cost.experts * self.cost.frozen

    @property
    def usual_window(self) -> Shape:
        """Pictures count only if there is no video."""
        shapes = list(_shapes(self.training).elements())
        shapes = [shape for shape in shapes if shape[0] > 1] or shapes
        usual = mode(size for _, size in shapes)
        return median_low(frames for frames, size in shapes if size == usual), usual

    @property
    def compiled(self) -> bool:
        clips = self.settings.batch_size * self.settings.steps / workers.count()
        return self.planner.is_here and worth_compiling(
            self.pretrained.dimensions, self.cost.device, clips * self._usual_tokens
        )

    def estimate(self, done: int = 0) -> Estimate:
        settings, shapes = self.settings, _shapes(self.training)
        return Estimate(
            trainable_parameters=self.cost.trainable,
            total_parameters=self.total_parameters,
            clips=len(self.training),
            heldout_clips=len(self.heldout),
            shapes={f"{t}x{h}x{w}": count for (t, (h, w)), count in shapes.most_common()},
            fps=self.clips.fps,
            device=str(self.cost.device),
            checkpointed_blocks=self.memory.checkpoints,
            offloaded_blocks=self.cost.offloaded,
            fp8=self.cost.fp8,
            seconds=self._seconds(settings.steps - done) if self.planner.is_here else None,
            memory_bytes=self.memory.device_bytes,
            free_bytes=self.planner.budget.device,
            host_memory_bytes=self.cost.host_bytes,
            refusal=self.refusal,
            settings=settings.model_dump(),
        )

    @property
    def refusal(self) -> str | None:
        """Why the memory cannot hold this job, and the setting that would fit."""
        geometry = self.pretrained.geometry
        largest = max(_shapes(self.clips.split.all), key=lambda s: geometry.tokens(*s))
        flag = "--frames" if self.settings.frames else "--max-frames"
        return self.planner.refusal(self.memory, geometry, largest, flag)

    @property
    def _usual_tokens(self) -> int:
        tokens, shapes = self.pretrained.geometry.tokens, _shapes(self.training)
        return sum(tokens(*shape) * n for shape, n in shapes.items()) // shapes.total()

    def _seconds(self, steps: int) -> float:
        clips = self.settings.batch_size * steps / workers.count()
        second = self.settings.tap if self.settings.surgery else 0
        usual = replace(self.cost, tokens=self._usual_tokens)
        each = seconds_per_clip(usual, self.memory.checkpoints, second, self.compiled)
        return clips * each + COMPILE_SECONDS * (self.compiled and steps > 0)


def plan_training(
    source: Path,
    folder: Path,
    chosen: TrainSettings,
    pretrained: Pretrained,
    earlier: RunRecord | None,
    done: int,
    dry_run: bool = False,
) -> TrainingPlan:
    """`earlier` is the record of the run in `folder` that this would resume, after `done` steps."""
    planner, experts = MemoryPlanner.find(chosen, earlier, dry_run), len(pretrained.experts)
    dimensions, geometry = pretrained.dimensions, pretrained.geometry
    settings, adapters, notes = method.first_adapters(chosen, pretrained)
    trainable = sum(parameter.numel() for parameter in adapters.parameters.values())
    wide = any(layer.name.startswith("ffn") for layer in adapters.each[0].lora.factors)
    frozen = count_parameters(pretrained)
    cost = StepCost(dimensions, planner.device, frozen, trainable, 1, 1, experts, feed_forward=wide)

    def planned(max_frames: int) -> RunClips:
        request = window_request(
            pretrained, chosen.frames, chosen.size, max_frames=max_frames, buckets=chosen.buckets
        )
        if earlier:
            return resumed_clips(source, request, chosen, folder, earlier)
        return new_clips(plan_dataset(source, request, Cache()), chosen)

    longest = chosen.max_frames or pretrained.defaults.frames
    clips = planned(longest)
    shapes, fixed = _shapes(clips.split.all), chosen.max_frames or chosen.frames
    if not fixed and (fewer := planner.affordable_frames(cost, geometry, shapes)):
        notes.append(f"The memory allows windows of at most {counted(fewer, 'frame')}.")
        longest, clips = fewer, planned(fewer)
    notes += clips.notes
    name_long_captions(pretrained, clips.split.all)
    finished = done == settings.steps and not dry_run
    if not finished:
        say_once(*notes)

    tokens = max(geometry.tokens(*shape) for shape in _shapes(clips.split.all))
    each = math.ceil(settings.batch_size / workers.count())
    cost = replace(cost, tokens=tokens, clips=min(clips_per_pass(tokens), each))
    together = chosen.micro_batch_size or planner.affordable_clips(cost)
    together = min(together, settings.batch_size)
    if settings.batch_size <= together * (workers.count() - 1):
        say_once(f"Some workers will idle. Use --batch-size {together * workers.count()} or more.")
    memory = planner.plan(replace(cost, clips=together))
    settled = {"max_frames": longest, "micro_batch_size": together, "fp8": memory.cost.fp8}
    settings = settings.model_copy(update=settled)
    return TrainingPlan(settings, pretrained, clips, adapters, planner, memory, notes, finished)


def _shapes(clips: Sequence[Clip]) -> Counter[Shape]:
    return Counter((window.frames, window.size) for clip in clips for window in clip.windows)
