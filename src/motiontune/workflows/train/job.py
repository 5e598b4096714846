"""Carrying out a plan: encode the clips, then run the loop."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.data.examples import Examples
from motiontune.data.split.holdout import Split
from motiontune.devices import within_memory, working_dtype
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.finetune.tuned import Tuned
from motiontune.progress import say
from motiontune.training import workers
from motiontune.training.loop import Schedule, fit
from motiontune.training.runs.dashboards import dashboard
from motiontune.training.runs.record import write_record
from motiontune.training.shards import cache_shard
from motiontune.workflows.train import method
from motiontune.workflows.train.monitor import Monitor
from motiontune.workflows.train.plan import TrainingPlan
from motiontune.workflows.train.results import Trained
from motiontune.workflows.train.resume import describe_run, steps_done


def run_job(plan: TrainingPlan, folder: Path, *, has_record: bool) -> Trained:
    if refusal := plan.refusal:
        raise InputError(refusal)
    remedy = "Plan for less with --memory, or use a smaller --size or --max-frames."
    with ExitStack() as stack, within_memory(remedy):
        record = describe_run(plan)
        if workers.is_first():
            stack.enter_context(claim_folder(folder, "run", recognised=has_record))
            done = steps_done(folder, record, plan.clips.resumed)
            plan.clips.trained_on.store(folder, record)
            write_record(folder, record)
            if not plan.finished:
                say(str(plan.estimate(done)))
        if any(other != record.hashes for other in workers.gather(record.hashes, "planning")):
            raise InputError("The workers see different clips or weights. Give them the same.")
        schedule = _schedule(plan)
        examples = _prepare(plan)
        return _train(_with_usable_clips(plan, examples), examples, schedule, folder)


def _schedule(plan: TrainingPlan) -> Schedule:
    settings = plan.settings
    # The rate never depends on the number of steps, so a longer run continues a shorter one.
    return Schedule(
        steps=settings.steps,
        batch_size=settings.batch_size,
        rate=lambda step: min(1.0, step / max(settings.warmup_steps, 1)),
        averaged=settings.average,
        checkpoints=plan.memory.checkpoints,
        compiled=plan.compiled,
        share=settings.micro_batch_size,
        precision=str(working_dtype(plan.cost.device)).removeprefix("torch.")
        + " over fp8 weights" * plan.cost.fp8,
    )


def _prepare(plan: TrainingPlan) -> Examples:
    settings, pretrained = plan.settings, plan.pretrained
    pipeline = Pipeline(pretrained, plan.cost.device, plan.cost.fp8, plan.cost.offloaded)
    examples = Examples(pipeline, Cache(), method.labellers(settings, pretrained.geometry))
    clips = cache_shard(plan.clips.split.all, examples.cache)
    with workers.apart("encoding the clips") as check:
        examples.prepare(
            (window for clip in clips for window in clip.windows),
            [pretrained.defaults.negative_prompt, *(pretrained.prompt(c.caption) for c in clips)],
            on_window=check,
        )
    return examples


def _with_usable_clips(plan: TrainingPlan, examples: Examples) -> TrainingPlan:
    kept, notes = method.clips_to_train_on(plan.settings, plan.training, examples)
    if notes and not plan.finished:
        say("\n".join(notes))
    clips = replace(plan.clips, split=Split(kept, plan.heldout))
    return replace(plan, clips=clips, notes=plan.notes + notes)


def _train(plan: TrainingPlan, examples: Examples, schedule: Schedule, folder: Path) -> Trained:
    settings, adapters = plan.settings, plan.adapters.to(plan.cost.device)
    optimiser = torch.optim.AdamW(
        adapters.parameters.values(), settings.lr, weight_decay=settings.weight_decay, fused=True
    )
    monitor = Monitor(plan, examples, schedule, folder)
    with (
        Tuned(examples.pipeline, adapters).applied(),
        monitor.watching(),
        dashboard(
            settings.dashboard if workers.is_first() else None, folder, dict(settings)
        ) as watch,
    ):
        records = fit(
            method.objective(settings, adapters, plan.training, examples),
            [optimiser],
            schedule,
            folder,
            evaluate=monitor.evaluate,
            publish=monitor.publish,
            show=monitor.show,
            watch=watch,
        )
    return monitor.result(records)
