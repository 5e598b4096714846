"""Carrying out a comparison: gather each side's videos, score them, and report on the table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.evaluation.comparison.criteria import default_primary
from motiontune.evaluation.comparison.guards import WATCHED
from motiontune.evaluation.comparison.matching import MatchedVideo, comparable
from motiontune.evaluation.comparison.record import (
    COMPARISON,
    SCORES,
    ComparisonRecord,
    TrainingLog,
)
from motiontune.evaluation.comparison.results import Results
from motiontune.evaluation.comparison.table import REFERENCE, Score, tabulate, write_scores
from motiontune.evaluation.scoring import Measured, require_scorable, score_files
from motiontune.files.storage import digest
from motiontune.pages.figures import thin
from motiontune.pages.run import logged_curve
from motiontune.progress import counted
from motiontune.training.runs.history import read_history
from motiontune.video import Video, write_video
from motiontune.workflows.compare.plan import ComparisonPlan
from motiontune.workflows.compare.side_effects import measure_side_effects
from motiontune.workflows.compare.sides import Side
from motiontune.workflows.report import report_in_place


def run_comparison(plan: ComparisonPlan, folder: Path, of_methods: bool = True) -> Results:
    """Generate, score and report. The caller holds the lock on `folder`.

    Args:
        of_methods: Whether the sides stand for training methods, as in a study. If not, a
            fine-tune is expected to move differently from the base model.
    """
    earlier, notes = ComparisonRecord.in_folder(folder), list(plan.notes)
    given, further, rows, hashes = _gather(plan, folder, notes)
    side_effects = measure_side_effects(plan.side_effects, [*given, *further], folder)
    given += _reference(plan, folder)
    control = plan.sides[0].name
    controls = [entry.path for entry in given if entry.variant == control]
    require_scorable(controls, plan.settings.scored(), plan.settings.resources)
    entries = comparable(given, folder / "resized", notes)
    measured = _score(plan, entries)
    # Scores of the reference clips after the VAE take the place of the scores of their files.
    decoded = any(row.variant == REFERENCE for row in rows)
    rows += [r for r in _rows(given, entries, measured) if not (decoded and r.variant == REFERENCE)]

    videos = [entry.recorded(folder) for entry in entries]
    metric = plan.settings.metric or default_primary(tabulate(rows))
    settings = {"Primary metric": metric, **_settings(plan)}
    hashes |= {f"weights of the metric {name}": h for name, h in measured[control].weights.items()}
    hashes |= {
        f"weights of {plan.title(side)}": adapter_digest(side.weights, plan.pretrained.experts)
        for side in plan.sides
        if side.weights and plan.pretrained
    }
    record = ComparisonRecord(
        control=control,
        metric=metric,
        settings=settings,
        hashes={
            "prompts": digest([[case.prompt, case.caption] for case in plan.cases]),
            "settings": digest(settings),
            **hashes,
            "videos": digest([[v.variant, v.seed, v.prompt, v.sha256] for v in videos]),
        },
        videos=videos,
        domains={case.prompt: case.domain for case in plan.cases if case.domain},
        logs=list(_logs(plan.sides)),
        distances={
            name: {v: own.sets[name] for v, own in measured.items() if v != REFERENCE}
            for name in measured[control].sets
        },
        side_effects=side_effects,
        notes=[_without_paths(note, given) for note in notes],
    )
    write_scores(folder / SCORES, rows, record.domains, {} if of_methods else _tuned_from(plan))
    record.after(earlier).write(folder / COMPARISON)
    # The verdict is made from the written files, so `report` is sure to reach the same one.
    return report_in_place(folder)


def _gather(
    plan: ComparisonPlan, folder: Path, notes: list[str]
) -> tuple[list[MatchedVideo], list[MatchedVideo], list[Score], dict[str, str]]:
    """The videos to score, those for side effects alone, the models' own scores, and a hash."""
    videos = {
        place: [c.video(side, side.videos[c.prompt]) for c in plan.cases if c.prompt in side.videos]
        for place, side in enumerate(plan.sides)
        if side.videos
    }
    further, rows, hashes = list[MatchedVideo](), list[Score](), {}
    if plan.pretrained:
        from motiontune.workflows.compare.models import Models  # It imports torch.

        models = Models(plan)
        for place, made in sorted(models.run(folder).items()):
            videos[place] = made.videos
            further += made.further
            rows += made.losses
        if plan.measures_loss and plan.cases == plan.reference:
            rows += models.score_decoded_reference(folder / "reference")
        hashes["model"] = models.digest
        if others := "; ".join(
            plan.title(side)
            for side in plan.sides
            if side.run and side.run.record.hashes.get("model") != models.digest
        ):
            notes.append(f"These were trained on other weights than this model has: {others}.")
    return [video for place in sorted(videos) for video in videos[place]], further, rows, hashes


def _reference(plan: ComparisonPlan, folder: Path) -> Iterator[MatchedVideo]:
    seed = str(plan.sides[0].seed)
    for name, path in plan.reference_files.items():
        yield MatchedVideo(REFERENCE, seed, name, "", path)
    paths = {window: folder / "reference" / f"{n:04d}.mp4" for window, n in plan.windows.items()}
    for window, path in paths.items():
        write_video(Video(window.read(), window.fps), path)
    for case in plan.reference:
        assert case.window
        yield MatchedVideo(REFERENCE, seed, case.prompt, case.caption, paths[case.window])


def _score(plan: ComparisonPlan, entries: Sequence[MatchedVideo]) -> dict[str, Measured]:
    """The scores of each variant's videos."""
    clips = [entry.path for entry in entries if entry.variant == REFERENCE]
    resources = plan.settings.resources  # The variants share it, so each model is loaded once.
    return {
        variant: score_files(
            [entry.path for entry in entries if entry.variant == variant],
            WATCHED if variant == REFERENCE else [m.name for m in plan.settings.scored()],
            reference=clips,
            resources=resources,
        )
        for variant in dict.fromkeys(entry.variant for entry in entries)
    }


def _rows(
    given: Sequence[MatchedVideo],
    readable: Sequence[MatchedVideo],
    measured: Mapping[str, Measured],
) -> Iterator[Score]:
    """The table's rows. An unreadable video has undefined values, unless every side's is so."""
    paths = {(entry.variant, entry.seed, entry.prompt): entry.path for entry in readable}
    prompts = {entry.prompt for entry in readable}
    scored = list(next(iter(measured[given[0].variant].videos.values())))
    for entry in given:
        if entry.prompt in prompts:
            path = paths.get((entry.variant, entry.seed, entry.prompt))
            undefined = dict.fromkeys(WATCHED if entry.variant == REFERENCE else scored)
            values = measured[entry.variant].videos[path] if path else undefined
            for metric, value in values.items():
                yield Score(entry.variant, entry.seed, entry.prompt, metric, value)


def _tuned_from(plan: ComparisonPlan) -> dict[str, str]:
    """The control's name for each fine-tune, if it is the base model and there are no clips."""
    control = plan.sides[0]
    if not control.is_base or plan.reference:
        return {}
    return {side.name: control.name for side in plan.sides if side.weights}


def _without_paths(note: str, entries: Sequence[MatchedVideo]) -> str:
    """Name videos by side and prompt, since a report is shared and paths are private."""
    for entry in entries:
        note = note.replace(str(entry.path), f"{entry.variant}/{entry.prompt}{entry.path.suffix}")
    return note


def _settings(plan: ComparisonPlan) -> dict[str, str]:
    """The settings in words, for the page."""
    settings = {
        "Prompts": str(len(plan.cases)),
        "Seeds": ", ".join(dict.fromkeys(str(side.seed) for side in plan.sides)),
        "Reference clips": str(len(plan.windows or plan.reference_files) or "none"),
    }
    if plan.pretrained is None:
        return settings
    samplings = [plan.sampling(case) for case in plan.cases]
    shapes = (f"{s.frames}×{s.height}×{s.width}" for s in samplings)
    negatives = (s.negative_prompt or "none" for s in samplings)
    start = "each clip's first frame" if plan.from_image else "text"
    return settings | {
        "Model": Path(plan.pretrained.experts[0].file or plan.pretrained.name).name,
        "Frames × height × width": ", ".join(dict.fromkeys(shapes)),
        "Sampling": f"{'; '.join(dict.fromkeys(map(_schedule, samplings)))}, from {start}",
        "Negative prompt": " | ".join(dict.fromkeys(negatives)),
    }


def _schedule(sampling: SamplingDefaults) -> str:
    low = "" if sampling.low_guidance is None else f" then {sampling.low_guidance:g}"
    return f"{counted(sampling.steps, 'step')}, guidance {sampling.guidance:g}{low}"


def _logs(sides: Sequence[Side]) -> Iterator[TrainingLog]:
    runs = {side.run.folder: side for side in sides if side.run}
    for folder, side in runs.items():
        history = [line for line in read_history(folder) if {"conflict", "cosine"} <= line.keys()]
        conflict, cosine = (logged_curve(history, key, "") for key in ("conflict", "cosine"))
        if history:
            yield TrainingLog(
                variant=side.name,
                seed=str(side.seed),
                steps=thin(conflict.steps).tolist(),
                conflict=thin(conflict.values).tolist(),
                cosine=thin(cosine.values).tolist(),
            )
