"""The one driver of a training run.

It owns the folder's lock, resuming, the workers, the dashboard and the live page. A `TrainingJob`
supplies what differs between a LoRA and an editor.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from torch.optim import Optimizer

from motiontune.backbone.wan.pretrained import PARTS
from motiontune.devices import within_memory
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.files.storage import write_json
from motiontune.progress import say
from motiontune.training import workers
from motiontune.training.loop import Schedule, fit
from motiontune.training.memory.estimate import Estimate
from motiontune.training.objective import Objective
from motiontune.training.runs.dashboards import dashboard
from motiontune.training.runs.history import LogLine
from motiontune.training.runs.plan import RunPlan
from motiontune.training.runs.record import RECORD, ClipRecord, RunRecord, library_versions
from motiontune.training.runs.resumed_clips import listing_hash
from motiontune.training.runs.start import RunStart

Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Phase:
    """One call of the training loop."""

    objective: Objective[Any]
    optimiser: Optimizer
    schedule: Schedule
    subfolder: str | None = None
    """Where a preliminary phase keeps its log and state. It is neither evaluated nor shown."""


class TrainingJob(Protocol[Result]):
    @property
    def plan(self) -> RunPlan[Any, Any]: ...

    def estimate(self) -> Estimate:
        """What the steps that are left would cost."""

    def hashes(self) -> dict[str, str]:
        """The hashes of any other weights that the run depends on, such as a warm start."""

    def has_learned(self) -> bool:
        """Whether the run's folder holds trained weights, which a restart would lose."""

    def phases(self) -> Generator[Phase, None, None]:
        """Prepare the data, then give each phase once the one before it has been trained."""

    def evaluate(self) -> Mapping[str, float]:
        """Measure the weights as they stand, for the log."""

    def publish(self, log: Sequence[LogLine]) -> None:
        """Write the weights for users."""

    def preview(self, log: Sequence[LogLine]) -> None:
        """Make videos for the page, if it is time to."""

    def write_page(self, log: Sequence[LogLine], *, training: bool) -> None:
        """While `training`, the page reloads itself."""

    def result(self, log: Sequence[LogLine]) -> Result: ...


def drive(job: TrainingJob[Result]) -> Result:
    """Start or resume the job's run, and train it to its last step. Every worker calls this."""
    plan, start = job.plan, job.plan.start
    if refusal := plan.refusal:
        raise InputError(refusal)
    remedy = f"Plan for less with --memory, or use a smaller --size or {plan.frames_flag}."
    with ExitStack() as stack, within_memory(remedy):
        record = _describe(job)
        if workers.is_first():
            mark = "editor" if start.kind == "editor" else "run"
            stack.enter_context(claim_folder(start.folder, mark, recognised=bool(start.earlier)))
            _begin(job, record)
        if any(other != record.hashes for other in workers.gather(record.hashes, "planning")):
            raise InputError("The workers see different clips or weights. Give them the same.")
        for phase in stack.enter_context(closing(job.phases())):
            if phase.subfolder:
                folder = start.folder / phase.subfolder
                fit(phase.objective, [phase.optimiser], phase.schedule, folder)
            else:
                log = _fit_and_show(job, phase)
        return job.result(log)


def _describe(job: TrainingJob[object]) -> RunRecord:
    plan, data = job.plan, job.plan.data
    clips = [ClipRecord.of(item, data.source) for item in data.split.training]
    clips += [ClipRecord.of(item, data.source, heldout=True) for item in data.split.heldout]
    return RunRecord(
        kind=plan.start.kind,
        settings=plan.settings.model_dump(),
        hashes={
            "model": plan.pretrained.digest(*PARTS, cache=Cache()),
            "data": listing_hash(clips),
            **job.hashes(),
        },
        versions=library_versions(),
        source=str(data.source.resolve()),
        fps=data.fps,
        shift=plan.pretrained.shift,
        clips=clips,
        listing=data.listing,
        usual_window=data.usual_window,
    )


def _begin(job: TrainingJob[object], record: RunRecord) -> None:
    """Make the locked folder ready for `record`, or refuse without changing it."""
    plan, start = job.plan, job.plan.start
    if RunStart.find(start.folder, start.kind) != start:
        raise InputError(f"Another process has just trained in {start.folder}. Run this again.")
    if start.step == 0:
        start.restart(record, job.has_learned)
    else:
        start.resume(record, plan.data.resumed, plan.steps)
    if plan.data.trained_on:
        plan.data.trained_on.store(start.folder, record)
    write_json(start.folder / RECORD, record.model_dump())
    if not plan.finished:
        say(str(job.estimate()))


def _fit_and_show(job: TrainingJob[object], phase: Phase) -> list[LogLine]:
    """Train the main phase. If it stops or fails, the page is left showing the last save."""
    folder, settings = job.plan.start.folder, job.plan.settings
    saved: list[LogLine] = []

    def publish(log: Sequence[LogLine]) -> None:
        job.publish(log)
        saved[:] = log

    def show(log: Sequence[LogLine]) -> None:
        saved[:] = log
        job.preview(log)
        job.write_page(log, training=not phase.schedule.has_ended(log))

    name = settings.dashboard if workers.is_first() else None
    try:
        with dashboard(name, folder, dict(settings)) as watch:
            return fit(
                phase.objective,
                [phase.optimiser],
                phase.schedule,
                folder,
                evaluate=job.evaluate,
                publish=publish,
                show=show,
                watch=watch,
            )
    except BaseException:
        if saved:
            job.write_page(saved, training=False)
        raise
