"""Carrying out a plan: encode the clips, then run the loop."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.data.batches import TrainingSamples
from motiontune.data.dataset import shortened
from motiontune.data.examples import Examples
from motiontune.data.split.holdout import Split
from motiontune.devices import within_memory, working_dtype
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.finetune.objective import Supervision, TrackObjective
from motiontune.finetune.presets import PRESETS
from motiontune.finetune.tuned import Tuned
from motiontune.progress import say
from motiontune.tracks.labels import structure_fault, track_labeller
from motiontune.training import workers
from motiontune.training.by_expert import ByExpert
from motiontune.training.loop import Schedule, fit
from motiontune.training.runs.dashboards import dashboard
from motiontune.training.runs.record import write_record
from motiontune.training.shards import cache_shard
from motiontune.workflows.train.monitor import Monitor
from motiontune.workflows.train.plan import TrainingPlan
from motiontune.workflows.train.results import Trained
from motiontune.workflows.train.resume import describe_run, steps_done

_NAMED = 10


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
        return _train(_gate(plan, examples), examples, schedule, folder)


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
    labellers = [track_labeller(pretrained.geometry, settings.tracker)] * settings.tracked
    if signal := settings.own_signal:
        labellers.append(signal.labeller(pretrained.geometry))
    pipeline = Pipeline(pretrained, plan.cost.device, plan.cost.fp8, plan.cost.offloaded)
    examples = Examples(pipeline, Cache(), labellers)
    clips = cache_shard(plan.clips.split.all, examples.cache)
    with workers.apart("encoding the clips") as check:
        examples.prepare(
            (window for clip in clips for window in clip.windows),
            [pretrained.defaults.negative_prompt, *(pretrained.prompt(c.caption) for c in clips)],
            on_window=check,
        )
    return examples


def _gate(plan: TrainingPlan, examples: Examples) -> TrainingPlan:
    """Name the clips without valid structure, and drop their windows if the settings say so."""
    if not plan.settings.tracked:
        return plan
    dropping = plan.settings.require_tracks
    fate = "is not used" if dropping else "trains the flow loss alone"
    kept, notes = [], []
    for clip in plan.training:
        faults = [structure_fault(examples.labels(window)) for window in clip.windows]
        valid = tuple(w for w, fault in zip(clip.windows, faults, strict=True) if fault is None)
        if valid:
            kept.append(replace(clip, windows=valid))
        else:
            notes.append(f"{clip.name} {fate}: {faults[0]}.")
    notes = shortened(notes, _NAMED)
    if notes and not plan.finished:
        say("\n".join(notes))
    if dropping and not kept:
        raise InputError("No clip has valid tracks. Train with --no-require-tracks.")
    clips = replace(plan.clips, split=Split(kept, plan.heldout)) if dropping else plan.clips
    return replace(plan, clips=clips, notes=plan.notes + notes)


def _train(plan: TrainingPlan, examples: Examples, schedule: Schedule, folder: Path) -> Trained:
    settings, experts = plan.settings, examples.pipeline.load_experts()
    adapters = plan.adapters.to(plan.cost.device)
    samples = TrainingSamples(
        plan.training,
        examples,
        settings.micro_batch_size,
        seed=settings.seed,
        image_share=settings.image_share,
        equal_domains=settings.equal_domains,
        batch_size=settings.batch_size,
    )
    supervision = Supervision(
        track_weight=settings.track_weight,
        visibility_weight=settings.visibility_weight,
        surgery=settings.surgery,
        blockwise=settings.blockwise,
        detach_head=settings.detach_head,
        steady=PRESETS[settings.preset].steady,
        signal=settings.own_signal,
        signal_weight=settings.signal_weight,
    )
    objectives = {
        prefix: TrackObjective(model, adapter, samples, supervision)
        for prefix, model, adapter in zip(
            adapters.prefixes, experts.models, adapters.each, strict=True
        )
    }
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
            ByExpert(objectives, experts.bring),
            [optimiser],
            schedule,
            folder,
            evaluate=monitor.evaluate,
            publish=monitor.publish,
            show=monitor.show,
            watch=watch,
        )
    return monitor.result(records)
