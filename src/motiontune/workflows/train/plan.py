"""From settings and config files to a job for the driver. No model weights are read."""

import math
from dataclasses import replace
from pathlib import Path

from motiontune.backbone.pipeline import clips_per_pass, count_parameters
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.progress import say_once
from motiontune.training import workers
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.planner import MemoryPlanner
from motiontune.training.runs.base_model import name_long_captions
from motiontune.training.runs.plan import RunPlan
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train import method
from motiontune.workflows.train.fitting import fit_clips
from motiontune.workflows.train.job import LoraJob
from motiontune.workflows.train.length import last_step, settle_length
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

    data, limits, savings = fit_clips(source, start, chosen, pretrained, planner, cost)
    settings, length_notes = settle_length(settings, chosen.steps, data.split)
    notes += method.preset_notes(chosen, data.split.training)
    data = replace(data, notes=notes + savings + data.notes + length_notes)
    name_long_captions(pretrained, data.split.all)
    steps = last_step(settings, start)
    if dry_run or start.step != steps:
        say_once(*data.notes)

    tokens = geometry.tokens(*data.largest(geometry))
    per_worker = math.ceil(settings.batch_size / workers.count())
    cost = replace(cost, tokens=tokens, clips=min(clips_per_pass(tokens), per_worker))
    memory = planner.plan_step(cost, settings.batch_size, chosen.micro_batch_size)
    settled = {**limits, "micro_batch_size": memory.cost.clips, "fp8": memory.cost.fp8}
    settings = settings.model_copy(update=settled)
    plan = RunPlan(start, settings, pretrained, data, planner, memory, steps)
    return LoraJob(plan, adapters)
