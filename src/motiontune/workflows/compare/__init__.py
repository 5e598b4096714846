"""`motiontune compare`: matched videos, their scores, and a verdict."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from motiontune.errors import InputError
from motiontune.evaluation.comparison.record import COMPARISON, SCORES
from motiontune.evaluation.comparison.results import Results
from motiontune.files.outputs import claim_folder, spare_inputs
from motiontune.workflows.compare.plan import ComparisonPlan, plan_comparison
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.side_effect_plan import SIDE_EFFECTS
from motiontune.workflows.compare.sides import open_sides
from motiontune.workflows.report import REPORT_FILES


def compare(
    control: str | Path,
    *contenders: str | Path,
    out: str | Path,
    **settings: Annotated[object, CompareSettings],
) -> Results:
    """Say whether a fine-tune learned your clips, or whether one model beats another.

    Args:
        control: What the others are compared with: a run, a checkpoint, a LoRA file, a folder of
            videos, or base. Videos in folders are matched by their relative paths.
        contenders: What to compare with the control. Each is of one of the same kinds.
        out: The folder for the videos, scores.csv, results.json and report.html. If you run the
            command again, it keeps the videos that are finished.
    """
    chosen = CompareSettings.parse({name: v for name, v in settings.items() if v is not None})
    if not contenders:
        raise InputError(f"Name a contender after {control}, as in: compare base RUN --out DIR")
    folder = Path(out).expanduser()
    sides = open_sides([control, *contenders], chosen.seed, chosen.checkpoints)
    plan = plan_comparison(sides, chosen)
    spare_inputs(comparison_outputs(folder, samples=bool(plan.pretrained)), _inputs(plan))

    from motiontune.workflows.compare.job import run_comparison

    with claim_folder(folder, "comparison"):
        return run_comparison(plan, folder, of_methods=False)


def comparison_outputs(folder: Path, *, samples: bool) -> list[Path]:
    """The files and folders that a comparison writes. `samples` is true if a side is a model."""
    sampled = ("videos", "reference", SIDE_EFFECTS) if samples else ()
    return [folder / name for name in (COMPARISON, SCORES, *REPORT_FILES, "resized", *sampled)]


def _inputs(plan: ComparisonPlan) -> Iterator[Path]:
    for side in plan.sides:
        yield from side.videos.values() if side.videos else filter(None, [side.weights])
    yield from (case.clip.path for case in (*plan.cases, *plan.reference) if case.clip)
    yield from (clip.path for clips in plan.side_effects.clips.values() for clip in clips)
    yield from plan.reference_files.values()
    for named in filter(None, (plan.settings.prompts, plan.settings.reference)):
        yield Path(named).expanduser()
