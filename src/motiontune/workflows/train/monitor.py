"""What a run shows of itself while it trains: held-out loss, checkpoints, previews and its page."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from motiontune.data.batches import FixedSamples
from motiontune.data.examples import Examples
from motiontune.devices import OutOfMemory
from motiontune.finetune.adapters import read_loras_of_run
from motiontune.finetune.tuned import Tuned
from motiontune.pages.run import RunPage, VideoRow, write_run_page
from motiontune.progress import counted, say
from motiontune.training.loop import Schedule
from motiontune.training.runs.folder import BEST, LAST, PAGE, checkpoint_path
from motiontune.training.runs.history import LogLine
from motiontune.workflows.train.method import Probes
from motiontune.workflows.train.plan import TrainingPlan
from motiontune.workflows.train.previews import Previews
from motiontune.workflows.train.results import Trained, learning_summary

_PREVIEW_SHARE = 0.1
"""Previews before the last are skipped while they have taken more of the time than this."""


class Monitor:
    def __init__(
        self, plan: TrainingPlan, examples: Examples, schedule: Schedule, folder: Path
    ) -> None:
        self._plan, self._schedule, self._folder = plan, schedule, folder
        settings, shown = plan.settings, plan.heldout or plan.training
        from_image = settings.image_share == 1
        heldout = FixedSamples(plan.heldout, examples, settings.micro_batch_size, from_image)
        self._tuned = Tuned(examples.pipeline, plan.adapters, plan.clips.fps)
        self._probes = Probes(self._tuned, heldout, shown)
        self._previews = Previews(self._tuned, examples, shown[: settings.previews], from_image)
        self._rows: Sequence[VideoRow] = ()
        self._saved: Sequence[LogLine] = ()
        """The log as far as the latest save."""
        self._started, self._previewing = time.monotonic(), 0.0

    def evaluate(self) -> dict[str, float]:
        return self._probes.heldout()

    def publish(self, records: Sequence[LogLine]) -> None:
        step = int(records[-1]["step"])
        share = self._probes.feedback_share()
        paths = [self._folder / LAST]
        if step and self._schedule.evaluates(step):
            paths.append(checkpoint_path(self._folder, step))
        if _best_step(records) == step:
            paths.append(self._folder / BEST)
        for path in paths:
            self._plan.adapters.write(path, step, share)
        self._saved = list(records)

    def show(self, records: Sequence[LogLine]) -> None:
        step = int(records[-1]["step"])
        if step and self._schedule.evaluates(step):
            self._preview(step)
        self._saved = list(records)
        write_run_page(self._folder / PAGE, self._describe(records))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """However training is cut short, leave a page that says where it stopped."""
        try:
            yield
        except BaseException:
            if self._saved:
                page = replace(self._describe(self._saved), training=False)
                write_run_page(self._folder / PAGE, page)
            raise

    def result(self, records: Sequence[LogLine]) -> Trained:
        before, after = _first_and_last_loss(records)
        return Trained(
            run=self._folder,
            steps=self._schedule.steps,
            trainable_parameters=self._plan.cost.trainable,
            total_parameters=self._plan.total_parameters,
            heldout_loss_before=before,
            heldout_loss=after,
            best_step=_best_step(records),
        )

    def _preview(self, step: int) -> None:
        start = time.monotonic()
        affordable = self._previewing <= _PREVIEW_SHARE * (start - self._started)
        if not (affordable or step == self._schedule.steps):
            return
        try:
            self._rows = self._previews.rows(f"step {step}")
        except OutOfMemory:
            say("There is no memory for previews, so training goes on without them.")
            self._previews = replace(self._previews, clips=())
        self._tuned.pipeline.rest_vae()
        self._previewing += time.monotonic() - start

    def _describe(self, records: Sequence[LogLine]) -> RunPage:
        plan, settings, step = self._plan, self._plan.settings, int(records[-1]["step"])
        facts = {
            "Model": plan.pretrained.title,
            "Preset": settings.preset,
            "Clips": f"{len(plan.training)} trained on, {len(plan.heldout)} held out",
            "Frame rate": f"{plan.clips.fps:.4g} fps",
            "LoRA": f"rank {settings.rank}, {plan.cost.trainable:,} trained parameters",
            "Optimiser": f"rate {settings.lr:.2g}, {counted(settings.batch_size, 'clip')} a step",
        }
        if settings.fp8:
            facts["Frozen weights"] = "stored in fp8"
        if (best := _best_step(records)) is not None:
            facts["Best checkpoint"] = f"step {best}"
        if self._probes.has_feedback:
            share = read_loras_of_run(self._folder / LAST)[1].feedback_share
            facts["Feedback"] = f"carries {share:.1%} of the effect"
        return RunPage(
            title=self._folder.resolve().name,
            headline=learning_summary(*_first_and_last_loss(records)),
            step=step,
            steps=settings.steps,
            training=step < settings.steps,
            facts=facts,
            notes=plan.notes,
            metrics=list(records),
            rows=self._rows,
        )


def _evaluated(records: Sequence[LogLine]) -> list[LogLine]:
    return [record for record in records if "heldout_loss" in record]


def _first_and_last_loss(records: Sequence[LogLine]) -> tuple[float | None, float | None]:
    losses = [record["heldout_loss"] for record in _evaluated(records)]
    return (losses[0], losses[-1]) if losses else (None, None)


def _best_step(records: Sequence[LogLine]) -> int | None:
    best = min(_evaluated(records), key=lambda record: record["heldout_loss"], default=None)
    return None if best is None else int(best["step"])
