"""From settings and config files to all that a run needs to know. No model weights are read."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from motiontune.backbone.checkpoint import Checkpoint
from motiontune.backbone.lora import Lora, target_layers
from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.cache import Cache
from motiontune.data.dataset import Clip, Dataset, hold_out, plan_dataset
from motiontune.devices import free_memory, pick_device, total_memory
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.tracks.adapter import Adapter, Adapters, read_adapters
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.presets import PRESETS
from motiontune.training import workers
from motiontune.training.cost import StepCost
from motiontune.training.run import RunRecord, find_weights
from motiontune.workflows.planning import window_request, with_trigger
from motiontune.workflows.train_results import GIB, Estimate
from motiontune.workflows.train_settings import ResolvedSettings, TrainSettings

_USABLE_MEMORY = 0.9


@dataclass(frozen=True)
class Plan:
    settings: ResolvedSettings
    checkpoint: Checkpoint
    dataset: Dataset
    training: list[Clip]
    heldout: list[Clip]
    adapters: Adapters
    """As they stand at step 0."""
    cost: StepCost
    notes: list[str]

    @cached_property
    def free_bytes(self) -> int:
        return int(_USABLE_MEMORY * free_memory(self.cost.device))

    @property
    def total_parameters(self) -> int:
        experts = len(self.checkpoint.experts)
        return self.cost.trainable + experts * count_parameters(self.checkpoint)

    @property
    def checkpoints(self) -> int:
        """How many blocks recompute their activations."""
        asked, blocks = self.settings.checkpointed_blocks, self.checkpoint.dimensions.blocks
        count = self.cost.fewest_checkpoints(self.free_bytes) if asked is None else asked
        return blocks if count is None else min(count, blocks)

    def estimate(self, done: int = 0) -> Estimate:
        settings, geometry = self.settings, self.checkpoint.geometry
        shapes = Counter((w.frames, w.size) for clip in self.training for w in clip.windows)
        usual = sum(geometry.tokens(*shape) * n for shape, n in shapes.items()) // shapes.total()
        second = settings.tap if PRESETS[settings.preset].surgery else 0
        per_clip = replace(self.cost, tokens=usual).seconds_per_clip(self.checkpoints, second)
        return Estimate(
            trainable_parameters=self.cost.trainable,
            total_parameters=self.total_parameters,
            clips=len(self.training),
            heldout_clips=len(self.heldout),
            shapes={f"{t}x{h}x{w}": count for (t, (h, w)), count in shapes.most_common()},
            fps=self.dataset.fps,
            device=str(self.cost.device),
            checkpointed_blocks=self.checkpoints,
            seconds=per_clip * settings.batch_size * (settings.steps - done) / workers.count(),
            memory_bytes=self.cost.peak_bytes(self.checkpoints),
            free_bytes=self.free_bytes,
            settings=settings.model_dump(),
        )

    def require_fit(self) -> None:
        """Refuse a job that the memory cannot hold, with the setting that would fit."""
        cost, needed = self.cost, self.cost.peak_bytes(self.checkpoints)
        if needed <= self.free_bytes:
            return
        fewest = cost.fewest_checkpoints(self.free_bytes)
        largest = max(
            (window for clip in self.training for window in clip.windows),
            key=lambda window: self.checkpoint.geometry.tokens(window.frames, window.size),
        )
        frames = _most_frames(self.checkpoint, cost, largest.frames, largest.size, self.free_bytes)
        if fewest is not None:
            remedy = f"Use --checkpointed-blocks {fewest}."
        elif frames is not None:
            option = "--frames" if self.settings.frames else "--max-frames"
            remedy = f"Use {option} {frames}" + " --micro-batch-size 1" * (cost.clips > 1) + "."
        else:
            remedy = "Use a smaller --size, a smaller model or a larger device."
        raise InputError(
            f"This job needs {needed / GIB:.1f} GiB on {cost.device}, which has "
            f"{self.free_bytes / GIB:.1f} GiB free. {remedy}"
        )


def plan_training(
    clips: Path, chosen: TrainSettings, checkpoint: Checkpoint, earlier: RunRecord | None
) -> Plan:
    """`earlier` is the record of the run that this would resume."""
    device, dimensions = workers.join(pick_device(chosen.device)), checkpoint.dimensions
    experts = len(checkpoint.experts)
    starts: Sequence[Adapter | None] = [None] * experts
    if chosen.init:
        starts = read_adapters(find_weights(chosen.init)[0], dimensions, experts).each
    rank = max((start.lora.rank for start in starts if start), default=None)
    settings = chosen.resolve(checkpoint, rank)
    firsts = [_first_adapter(settings, checkpoint, start) for start in starts]
    adapters, notes = Adapters([adapter for adapter, _ in firsts]), firsts[0][1]
    trainable = sum(parameter.numel() for parameter in adapters.parameters.values())
    # An expert waits its turn in main memory, which only a CUDA device has apart from its own.
    frozen = count_parameters(checkpoint) * (1 if device.type == "cuda" else experts)
    cost = StepCost(dimensions, device, frozen, trainable, tokens=1, clips=1)

    def planned(max_frames: int) -> Dataset:
        request = window_request(
            checkpoint, chosen.frames, chosen.size, max_frames=max_frames, buckets=chosen.buckets
        )
        return plan_dataset(clips, request, Cache())

    # A run keeps the length that it began with, even if it moves to a machine with more memory.
    fixed = chosen.max_frames or (earlier.settings.get("max_frames") if earlier else None)
    longest = fixed or checkpoint.defaults.frames
    dataset = planned(longest)
    if not (fixed or chosen.frames) and (fewer := _affordable_frames(checkpoint, cost, dataset)):
        notes.append(f"The memory allows windows of at most {fewer} frames.")
        longest, dataset = fewer, planned(fewer)
    usable = [with_trigger(clip, chosen.trigger) for clip in dataset.require_usable()]
    training, heldout = hold_out(usable, chosen.heldout)
    notes += dataset.remarks()
    if not heldout:
        notes.append("Nothing is held out, so there is no held-out loss and no best checkpoint.")
    for note in notes:
        say(note)

    tokens = max(checkpoint.geometry.tokens(w.frames, w.size) for c in usable for w in c.windows)
    # Micro-batches decide what is projected together, so a run keeps those too.
    kept = earlier.settings.get("micro_batch_size") if earlier else None
    each = math.ceil(settings.batch_size / workers.count())
    together = chosen.micro_batch_size or kept or min(clips_per_pass(tokens), each)
    together = min(together, settings.batch_size)
    if settings.batch_size <= together * (workers.count() - 1):
        say(f"Some workers will idle. Use --batch-size {together * workers.count()} or more.")
    settings = settings.model_copy(update={"max_frames": longest, "micro_batch_size": together})
    cost = replace(cost, tokens=tokens, clips=together)
    return Plan(settings, checkpoint, dataset, training, heldout, adapters, cost, notes)


def _first_adapter(
    settings: ResolvedSettings, checkpoint: Checkpoint, start: Adapter | None
) -> tuple[Adapter, list[str]]:
    """A new adapter, with all of the warm start that the preset has a place for."""
    preset, dimensions = PRESETS[settings.preset], checkpoint.dimensions
    layers = target_layers(dimensions, settings.feed_forward)
    lora = Lora.fresh(
        dimensions, layers, settings.rank, settings.seed, start.lora if start else None
    )
    kept = start if start and start.after == settings.tap else Adapter(lora)
    head = (kept.head or Head(dimensions.width)) if preset.track_loss else None
    feedback = (
        (kept.feedback or Feedback(dimensions.width, settings.seed)) if preset.feedback else None
    )
    notes = []
    if start and start.feedback and feedback is not start.feedback:
        notes.append(f"The feedback of {settings.init} is left behind: the preset or tap differs.")
    return Adapter(lora, head, feedback, settings.tap), notes


def _affordable_frames(checkpoint: Checkpoint, cost: StepCost, dataset: Dataset) -> int | None:
    """The longest window that fits the device, if some of these would not."""
    # A share of the whole device, where that is free, gives the same answer from day to day.
    steady = _USABLE_MEMORY * total_memory(cost.device)
    budget = int(_USABLE_MEMORY * min(steady, free_memory(cost.device)))
    shapes = {(w.frames, w.size) for clip in dataset.require_usable() for w in clip.windows}
    limits = [
        (frames, _most_frames(checkpoint, cost, frames, size, budget)) for frames, size in shapes
    ]
    own = [most for frames, most in limits if most and most < frames]
    return min(chain(*workers.gather(own, "planning")), default=None)


def _most_frames(
    checkpoint: Checkpoint, cost: StepCost, limit: int, size: tuple[int, int], budget: int
) -> int | None:
    """The longest single clip that fits `budget`. None if no clip that moves does."""
    geometry = checkpoint.geometry
    for frames in range(limit, 1, -geometry.time_stride):
        alone = replace(cost, tokens=geometry.tokens(frames, size), clips=1)
        if alone.fewest_checkpoints(budget) is not None:
            return frames
    return None
