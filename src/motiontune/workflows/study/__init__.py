"""`motiontune study`: presets × seeds from one warm start, and their comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast

from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.errors import InputError
from motiontune.evaluation.comparison.results import Results
from motiontune.evaluation.prompts import read_suite
from motiontune.files.outputs import spare_inputs
from motiontune.progress import clock, counted
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.folder import find_weights
from motiontune.training.runs.record import RECORD, read_record
from motiontune.workflows.compare import comparison_outputs
from motiontune.workflows.compare.sides import BASE
from motiontune.workflows.study.settings import Arm, StudySettings
from motiontune.workflows.train import train
from motiontune.workflows.train.preserving import read_preserved
from motiontune.workflows.train.settings import TrainSettings


@dataclass(frozen=True)
class StudyEstimate:
    runs: int
    """How many runs there are, not counting the warm start."""
    estimates: dict[str, Estimate]
    """The cost of one run of each preset and each screen."""
    seconds: float | None
    """The time for all training, with the warm start. None if --memory describes another GPU."""
    prompts: str
    """What each run will be judged on, in words."""

    def __str__(self) -> str:
        each = (f"One run of {name}:\n{estimate}" for name, estimate in self.estimates.items())
        time = f" Expect about {clock(self.seconds)} of training in all." if self.seconds else ""
        total = f"{counted(self.runs, 'run')}, besides any warm start.{time}"
        return "\n\n".join([*each, f"{total}\nEach is judged on {self.prompts}."])


def study(
    clips: str | Path,
    *,
    out: str | Path,
    presets: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    warm_steps: int | None = None,
    prompts: str | Path | None = None,
    reference: str | Path | None = None,
    metric: str | None = None,
    metrics: Sequence[str] | None = None,
    config: str | Path | None = None,
    dry_run: bool = False,
    **settings: Annotated[object, TrainSettings],
) -> Results | StudyEstimate:
    """Train each preset with several seeds, then compare them. Run the command again to resume.

    Args:
        clips: A folder of videos with same-named .txt captions, or a manifest.
        out: The folder for the runs, the videos and report.html.
        presets: The presets to train. The first is the control: usually flow, the plain LoRA, but
            it may be base. By default flow, predict, feedback and full.
        seeds: Each preset is trained once with each of these seeds. By default 0, 1 and 2.
        warm_steps: Steps of plain LoRA that all runs start from, unless --init is given. By
            default as many as each run has, or none if a preset is motion.
        prompts: A prompt file, or the suite paper, motion or builtin. By default the captions of
            the held-out clips.
        reference: Real clips. With them, the question is which preset learned their motion.
        metric: The metric that decides the verdict. By default klt_cycle_error or, against base or
            with reference clips, heldout_motion_loss.
        metrics: More metrics to score, besides the primary one and the guards, as in `score`.
        config: A study file, which can also sweep settings, or "paper" for AcrossVAM2.0's study.
        dry_run: Check every setting, and say what the runs would cost.
    """
    chosen = StudySettings.gather(
        config,
        presets=None if presets is None else list(presets),
        seeds=None if seeds is None else list(seeds),
        warm_steps=warm_steps,
        train=settings,
        compare={"prompts": prompts, "reference": reference, "metric": metric, "metrics": metrics},
    )
    folder = Path(out).expanduser()
    shared = _checked(chosen, folder)
    if dry_run:
        return _estimate(clips, chosen, shared, folder)
    inputs = filter(None, (clips, chosen.comparing.reference, chosen.comparing.prompts))
    outputs = [
        *comparison_outputs(folder, samples=True),
        *comparison_outputs(folder / "screens", samples=True),
    ]
    spare_inputs(outputs, [Path(path).expanduser() for path in inputs])

    from motiontune.workflows.study.job import run_study

    return run_study(clips, chosen, shared, folder)


def _checked(chosen: StudySettings, folder: Path) -> dict[str, object]:
    """The runs' shared settings, including the model. Bad input is refused before any training."""
    comparing, arms, shared = chosen.comparing, [*chosen.screens, *chosen.arms], chosen.training
    base = TrainSettings.parse(shared)
    start = find_weights(base.init)[1] if base.init else None
    earlier = [read_record(path.parent) for path in folder.glob(f"**/{RECORD}")]
    remembered = next((record.model for record in earlier), start.record.model if start else None)
    pretrained = open_pretrained(base.model or remembered)
    for arm in arms:
        TrainSettings.parse({**shared, **arm.settings}).resolve(pretrained, None)
    if base.preserve:
        read_preserved(base.preserve)
    if comparing.reference and not Path(comparing.reference).expanduser().exists():
        raise InputError(f"There are no reference clips at {comparing.reference}. Check the path.")
    comparing.sampling(pretrained, comparing.size, comparing.frames)
    from_image = pretrained.needs_image if comparing.from_image is None else comparing.from_image
    comparing.check_start(pretrained, from_image)
    if comparing.prompts:
        read_suite(comparing.prompts)
    on_heldout = arms[0].name == BASE and not comparing.prompts and base.heldout != 0
    comparing.check_metrics(bool(comparing.reference) or on_heldout)
    return {**shared, "model": pretrained.name}


def _estimate(
    clips: str | Path, chosen: StudySettings, shared: Mapping[str, object], folder: Path
) -> StudyEstimate:
    def of(arm: Arm) -> Estimate:
        own = {**shared, **arm.settings}
        return cast(Estimate, train(clips, out=folder / "runs", config=None, dry_run=True, **own))

    arms = [arm for arm in (*chosen.screens, *chosen.arms) if arm.name != BASE]
    estimates = {name: of(arm) for name, arm in {arm.name: arm for arm in arms}.items()}
    runs = [estimates[arm.name] for arm in arms]
    if warm := chosen.warm_start(shared):
        runs.append(of(warm))
    seconds = None if runs[0].seconds is None else sum(run.seconds or 0 for run in runs)
    return StudyEstimate(len(arms), estimates, seconds, _prompts(chosen, runs[0].heldout_clips))


def _prompts(chosen: StudySettings, heldout: int) -> str:
    if source := chosen.comparing.prompts:
        return f"the {counted(len(read_suite(source)), 'prompt')} of {source}"
    if source := chosen.comparing.reference:
        return f"the clips in {source}"
    own = f"the captions of the held-out clips: {heldout}" if heldout else "a shipped suite"
    return f"{own}. For other prompts, give --heldout or --prompts"
