"""Carrying out a study: the warm start, each run, and their comparison."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import cast

from motiontune.backbone.wan.pretrained import PARTS, open_pretrained
from motiontune.devices import pick_device
from motiontune.errors import InputError
from motiontune.evaluation.comparison.results import Results
from motiontune.evaluation.prompts import distinct
from motiontune.files.cache import Cache
from motiontune.files.outputs import claim_folder
from motiontune.progress import say
from motiontune.training import workers
from motiontune.training.runs.folder import Run, open_run
from motiontune.training.runs.record import RECORD, read_record
from motiontune.training.state import saved_step
from motiontune.workflows.compare.job import run_comparison
from motiontune.workflows.compare.models import Models
from motiontune.workflows.compare.plan import plan_comparison
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.sides import BASE, Side
from motiontune.workflows.study.settings import Arm, StudySettings
from motiontune.workflows.train import train
from motiontune.workflows.train.settings import TrainSettings

_FROM_FIRST_RUN = ("max_size", "max_frames", "fp8", "micro_batch_size", "batch_size")
"""These affect what is learned, and their defaults vary with the free memory or the release."""
_BOUND = "max_gradient_ratio"
"""Its default varies with the release too, and with the preset. All seeds take the first's."""
_DECIDING = {
    *_FROM_FIRST_RUN,
    *("size", "frames", "buckets", "rank", "feed_forward"),
    *("memory", "host_memory", "device"),
}
"""A run that changes one of these needs a different amount of memory, so it is planned anew."""


def run_study(
    clips: str | Path, chosen: StudySettings, shared: Mapping[str, object], folder: Path
) -> Results:
    """`shared` holds the training settings of all runs, and has been checked."""
    workers.join(pick_device(TrainSettings.parse(shared).device))
    with _claim(folder):
        trainer, notes = _Trainer(clips, shared), []
        if warm := chosen.warm_start(shared):
            trainer.warm_up(warm, folder)
        if chosen.screens:
            with _claim(folder / "screens") as apart:
                sides = trainer.sides(chosen.screens, apart)
                results = _compare(sides, chosen.comparing, apart, [])
            notes.append("The screens in screens/report.html are no part of this result.")
        if chosen.arms:
            sides = trainer.sides(chosen.arms, folder)
            results = _compare(sides, chosen.comparing, folder, notes)
        return results


class _Trainer:
    """Trains each run on the same clips and, however long the study takes, on the same model."""

    def __init__(self, clips: str | Path, shared: Mapping[str, object]) -> None:
        self._clips, self._shared, self._model = clips, dict(shared), str(shared["model"])
        self._first = self._digest()

    def warm_up(self, arm: Arm, study_folder: Path) -> None:
        """Train the warm start, from which every later run then begins."""
        folder, own = study_folder / arm.name, dict(arm.settings)
        # Once a run has begun from the warm start, more --steps must not train that further.
        if (folder / RECORD).exists() and any(study_folder.glob(f"**/runs/*/{RECORD}")):
            earlier = read_record(folder).settings["steps"]
            if own.setdefault("steps", earlier) != earlier:
                raise InputError(
                    f"The runs in {study_folder} began from a warm start of another length. Use "
                    f"--warm-steps {earlier}, or another --out."
                )
        say("Training the warm start.")
        self._train(folder, self._shared | own)
        self._shared["init"] = str(folder)

    def sides(self, arms: Sequence[Arm], folder: Path) -> list[Side]:
        names = distinct(re.sub(r"[^\w=.]+", "-", a.name)[:60] + f"-seed-{a.seed}" for a in arms)
        sides, decided, bounds = [], dict[str, object](), dict[str, dict[str, object]]()
        for number, (arm, name) in enumerate(zip(arms, names, strict=True), start=1):
            if arm.name == BASE:
                sides.append(Side(BASE, arm.seed))
                continue
            say(f"Run {number} of {len(arms)}: {arm.name}, seed {arm.seed}.")
            path = folder / "runs" / name
            # A run that has already begun keeps its own settings.
            settings = {} if saved_step(path) or _DECIDING & arm.settings.keys() else decided
            bound = {} if saved_step(path) else bounds.get(arm.name, {})
            run = self._train(path, {**settings, **bound, **self._shared, **arm.settings})
            decided = decided or self._decided_by(run)
            bounds.setdefault(arm.name, {_BOUND: run.record.settings[_BOUND]})
            sides.append(Side(arm.name, arm.seed, run.weights, run))
        return sides

    def _decided_by(self, first: Run) -> dict[str, object]:
        decided = {name: first.record.settings[name] for name in _FROM_FIRST_RUN}
        if not (decided["max_size"] or first.record.settings["size"]):  # It began under 0.3.0.
            decided["max_size"] = open_pretrained(self._model).defaults.size
        return decided

    def _train(self, folder: Path, settings: Mapping[str, object]) -> Run:
        if self._digest() != self._first:
            raise InputError(
                f"The model {self._model} has changed since the study began. Restore it and run "
                "the same command again, or start anew with another --out."
            )
        train(self._clips, out=folder, config=None, dry_run=False, **settings)
        return open_run(folder)

    def _digest(self) -> str:
        return open_pretrained(self._model).digest(*PARTS, cache=Cache())


def _claim(folder: Path) -> AbstractContextManager[Path]:
    """Lock the folder. With several workers, only the first does so."""
    return claim_folder(folder, "comparison") if workers.is_first() else nullcontext(folder)


def _compare(
    sides: Sequence[Side], settings: CompareSettings, folder: Path, notes: list[str]
) -> Results:
    """All workers generate, and the first writes the report."""
    records = [side.run.record for side in sides if side.run]
    found = {frozenset((clip.name, clip.heldout) for clip in record.clips) for record in records}
    if len(found) > 1:
        notes.append(
            "Some runs began under an earlier release, which found or held out other clips. "
            "For a fair comparison, start anew with another --out."
        )
    plan = plan_comparison(sides, settings, notes)
    if workers.is_first():
        return workers.gather(run_comparison(plan, folder), "scoring")[0]
    Models(plan).run(folder)
    return cast(Results, workers.gather(None, "scoring")[0])
