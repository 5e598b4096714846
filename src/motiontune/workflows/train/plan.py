"""From settings and config files to a job for the driver. No model weights are read."""

import math
from dataclasses import replace
from pathlib import Path

from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.files.cache import Cache
from motiontune.progress import counted, say_once
from motiontune.training import workers
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.planner import MemoryPlanner
from motiontune.training.runs.base_model import name_long_captions, window_request
from motiontune.training.runs.plan import RunData, RunPlan
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train import method
from motiontune.workflows.train.clips import new_clips, resumed_clips
from motiontune.workflows.train.job import LoraJob
from motiontune.workflows.train.settings import TrainSettings


def plan_job(
    source: Path, start: RunStart, chosen: TrainSettings, pretrained: Pretrained, dry_run: bool
) -> LoraJob:
    planner = MemoryPlanner.find(chosen, resuming=start.step > 0, dry_run=dry_run)
    settings, adapters, notes = method.first_adapters(chosen, pretrained)
    geometry = pretrained.geometry
    cost = StepCost(
        pretrained.dimensions,
        planner.device,
        frozen=count_parameters(pretrained),
        trainable=sum(parameter.numel() for parameter in adapters.parameters.values()),
        tokens=1,
        clips=1,
        experts=len(pretrained.experts),
        feed_forward=any(layer.name.startswith("ffn") for layer in adapters.each[0].lora.factors),
    )

    def clips_of(max_frames: int) -> RunData[Clip]:
        request = window_request(
            pretrained, chosen.frames, chosen.size, max_frames=max_frames, buckets=chosen.buckets
        )
        if start.resumed:
            return resumed_clips(source, request, chosen, start.folder, start.resumed)
        return new_clips(plan_dataset(source, request, Cache()), chosen)

    longest = chosen.max_frames or pretrained.defaults.frames
    data = clips_of(longest)
    shapes, length_is_given = data.shapes(heldout_too=True), chosen.max_frames or chosen.frames
    if not length_is_given and (fewer := planner.affordable_frames(cost, geometry, shapes)):
        notes.append(f"The memory allows windows of at most {counted(fewer, 'frame')}.")
        longest, data = fewer, clips_of(fewer)
    data = replace(data, notes=notes + data.notes)
    name_long_captions(pretrained, data.split.all)
    if dry_run or start.step != settings.steps:
        say_once(*data.notes)

    tokens = geometry.tokens(*data.largest(geometry))
    per_worker = math.ceil(settings.batch_size / workers.count())
    cost = replace(cost, tokens=tokens, clips=min(clips_per_pass(tokens), per_worker))
    memory = planner.plan_step(cost, settings.batch_size, chosen.micro_batch_size)
    settled = {"max_frames": longest, "micro_batch_size": memory.cost.clips, "fp8": memory.cost.fp8}
    settings = settings.model_copy(update=settled)
    plan = RunPlan(start, settings, pretrained, data, planner, memory, settings.steps)
    return LoraJob(plan, adapters)
