"""`motiontune study`: presets × seeds from one warm start, and their comparison."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast

from motiontune.backbone.checkpoint import PARTS, open_checkpoint
from motiontune.cache import Cache
from motiontune.errors import InputError
from motiontune.evaluation.prompts import distinct, read_prompts
from motiontune.evaluation.results import Results
from motiontune.progress import say
from motiontune.storage import claim_folder
from motiontune.training.run import RECORD, find_weights, open_run, read_record
from motiontune.workflows.compare_plan import Plan
from motiontune.workflows.compare_settings import CompareSettings
from motiontune.workflows.compare_sides import BASE, Side
from motiontune.workflows.planning import sampling_settings
from motiontune.workflows.study_settings import StudySettings
from motiontune.workflows.train import train
from motiontune.workflows.train_results import Estimate
from motiontune.workflows.train_settings import TrainSettings

_WARM_START = "warm-start"
_WARM_SEED = 2**32
"""Apart from the usual seeds, so that no run replays the warm start's clips and noise."""


@dataclass(frozen=True)
class _Arm:
    """One run of a study, with the training settings that set it apart."""

    name: str
    seed: int
    settings: Mapping[str, object]


@dataclass(frozen=True)
class StudyEstimate:
    runs: int
    """Without the warm start."""
    estimates: dict[str, Estimate]
    """Of one run of each preset and each screen."""

    def __str__(self) -> str:
        each = (f"{name}:\n{estimate}" for name, estimate in self.estimates.items())
        return "\n\n".join([f"{self.runs} runs, besides any warm start. One of each kind:", *each])


class _Trainer:
    """Trains each run on the same clips and, however long the study takes, on the same model."""

    def __init__(self, clips: str | Path, model: str) -> None:
        self._clips, self._model = clips, model
        self._first = self._digest()

    def __call__(self, folder: Path, settings: Mapping[str, object]) -> None:
        if self._digest() != self._first:
            raise InputError(
                f"The model {self._model} has changed since the study began. Restore it and run "
                "the same command again, or start anew with another --out."
            )
        train(self._clips, out=folder, config=None, dry_run=False, **settings)

    def _digest(self) -> str:
        return open_checkpoint(self._model).digest(*PARTS, cache=Cache())


def study(
    clips: str | Path,
    *,
    out: str | Path,
    presets: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    warm_steps: int | None = None,
    prompts: str | Path | None = None,
    metric: str | None = None,
    config: str | Path | None = None,
    dry_run: bool = False,
    **settings: Annotated[object, TrainSettings],
) -> Results | StudyEstimate:
    """Train presets × seeds from one warm start, then compare them. The same command resumes.

    Args:
        clips: A folder of videos with same-named .txt captions, or a manifest.
        out: The folder for the runs, the videos and report.html.
        presets: The first is the control, and may be base. By default flow, predict, feedback and
            full.
        seeds: The training seeds, which are the replicates. By default 0, 1 and 2.
        warm_steps: Steps of plain LoRA that all runs start from, unless --init is given. By
            default as many as each run has.
        prompts: A prompt file, or the suite paper, motion or builtin. By default the captions of
            the held-out clips.
        metric: The primary metric. By default klt_cycle_error.
        config: A study file, which can also sweep settings, or "paper" for AcrossVAM2.0's study.
        dry_run: Check every setting, and say what each kind of run would cost.
    """
    chosen = StudySettings.gather(
        config,
        presets=None if presets is None else list(presets),
        seeds=None if seeds is None else list(seeds),
        warm_steps=warm_steps,
        train=settings,
        compare={"prompts": prompts, "metric": metric},
    )
    folder, screen, comparing = Path(out).expanduser(), chosen.screening, chosen.comparing
    screens = [_Arm(name, screen.seed, own) for name, own in screen.variants()] if screen else []
    arms = [
        _Arm(preset, seed, {"seed": seed} if preset == BASE else {"preset": preset, "seed": seed})
        for preset in chosen.confirmed
        for seed in chosen.seeds
    ]
    shared = _checked(chosen.training, [*screens, *arms], comparing, folder)
    if dry_run:
        trained = [arm for arm in (*screens, *arms) if arm.name != BASE]
        kinds = {arm.name: {**shared, **arm.settings} for arm in trained}
        estimates = {
            name: cast(
                Estimate, train(clips, out=folder / "runs", config=None, dry_run=True, **own)
            )
            for name, own in kinds.items()
        }
        return StudyEstimate(len(trained), estimates)

    from motiontune.devices import pick_device
    from motiontune.training import workers

    workers.join(pick_device(TrainSettings.parse(shared).device))
    with _claim(folder):
        trainer = _Trainer(clips, str(shared["model"]))
        shared = _warm_start(trainer, shared, chosen.warm_steps, folder)
        notes = []
        if screens:
            with _claim(folder / "screens") as apart:
                results = _contest(trainer, screens, shared, comparing, apart, [])
            notes.append("The screens in screens/report.html are no part of this result.")
        return _contest(trainer, arms, shared, comparing, folder, notes) if arms else results


def _claim(folder: Path) -> AbstractContextManager[Path]:
    """The first worker holds it for all."""
    from motiontune.training import workers

    return claim_folder(folder, "comparison") if workers.is_first() else nullcontext(folder)


def _checked(
    shared: dict[str, object], arms: Sequence[_Arm], comparing: CompareSettings, folder: Path
) -> dict[str, object]:
    """`shared` with its model named. What a later stage would refuse is refused now."""
    base = TrainSettings.parse(shared)
    start = find_weights(base.init)[1] if base.init else None
    earlier = [read_record(path.parent) for path in folder.glob(f"**/{RECORD}")]
    remembered = next((record.model for record in earlier), start.record.model if start else None)
    checkpoint = open_checkpoint(base.model or remembered)
    for arm in arms:
        TrainSettings.parse({**shared, **arm.settings}).resolve(checkpoint, None)
    if comparing.reference and not Path(comparing.reference).expanduser().exists():
        raise InputError(f"There are no reference clips at {comparing.reference}. Check the path.")
    sampling_settings(
        checkpoint,
        comparing.size,
        frames=comparing.frames,
        steps=comparing.steps,
        guidance=comparing.guidance,
    )
    if comparing.prompts:
        read_prompts(comparing.prompts)
    comparing.check_metrics(bool(comparing.reference))
    return {**shared, "model": checkpoint.name}


def _warm_start(
    trainer: _Trainer, shared: dict[str, object], steps: int | None, study_folder: Path
) -> dict[str, object]:
    """Train the warm start if there is to be one, and return the settings that begin from it."""
    if shared.get("init") or steps == 0:
        return shared
    folder = study_folder / _WARM_START
    # Once a run has started from it, it must stay as it is, even if the runs are made longer.
    if (folder / RECORD).exists() and any(study_folder.glob(f"**/runs/*/{RECORD}")):
        earlier = read_record(folder).settings["steps"]
        if steps not in (None, earlier):
            raise InputError(
                f"The runs in {study_folder} began from a warm start of another length. Use "
                f"--warm-steps {earlier}, or another --out."
            )
        steps = earlier
    say("Training the warm start.")
    own = {"preset": "flow", "seed": _WARM_SEED, "steps": steps or shared.get("steps")}
    trainer(folder, {**shared, **own})
    return {**shared, "init": str(folder)}


def _contest(
    trainer: _Trainer,
    arms: Sequence[_Arm],
    shared: Mapping[str, object],
    comparing: CompareSettings,
    folder: Path,
    notes: list[str],
) -> Results:
    names = distinct(re.sub(r"[^\w=.]+", "-", arm.name)[:60] + f"-seed-{arm.seed}" for arm in arms)
    sides = []
    for number, (arm, name) in enumerate(zip(arms, names, strict=True), start=1):
        if arm.name == BASE:
            sides.append(Side(BASE, arm.seed))
            continue
        say(f"Run {number} of {len(arms)}: {arm.name}, seed {arm.seed}.")
        trainer(folder / "runs" / name, {**shared, **arm.settings})
        run = open_run(folder / "runs" / name)
        sides.append(Side(arm.name, arm.seed, run.weights, run))
        # The free memory must not decide these anew for each run.
        decided = [name for name in ("max_frames", "fp8") if name not in arm.settings]
        shared = {**shared, **{name: run.record.settings[name] for name in decided}}
    plan = Plan(sides, comparing, notes)
    plan.check()
    return _compare(plan, folder)


def _compare(plan: Plan, folder: Path) -> Results:
    """All workers generate, and the first writes the report."""
    from motiontune.training import workers
    from motiontune.workflows.compare_job import run_comparison, run_models
    from motiontune.workflows.compare_models import Models

    if workers.is_first():
        return workers.gather(run_comparison(plan, folder), "scoring")[0]
    run_models(plan, Models(plan), folder)
    return cast(Results, workers.gather(None, "scoring")[0])
