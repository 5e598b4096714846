"""Carrying out a comparison: gather each side's videos, score them, and report on the table."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.evaluation.comparison.criteria import default_primary
from motiontune.evaluation.comparison.matching import MatchedVideo, comparable
from motiontune.evaluation.comparison.record import (
    RECORD,
    SCORES,
    ComparedVideo,
    ComparisonRecord,
    TrainingLog,
)
from motiontune.evaluation.comparison.results import Results
from motiontune.evaluation.comparison.table import REFERENCE, Score, tabulate, write_scores
from motiontune.evaluation.metrics.interface import VideoMetric
from motiontune.evaluation.prompts import distinct
from motiontune.evaluation.scoring import Measured, require_scorable, score_files
from motiontune.files.storage import digest, file_digest
from motiontune.pages.figures import thin
from motiontune.pages.run import logged_curve
from motiontune.progress import counted
from motiontune.training.runs.history import read_history
from motiontune.video import Video, write_video
from motiontune.workflows.compare.plan import ComparisonPlan
from motiontune.workflows.compare.settings import WATCHED
from motiontune.workflows.compare.sides import Side
from motiontune.workflows.report import report_in_place

if TYPE_CHECKING:
    from motiontune.workflows.compare.models import Models


def run_comparison(plan: ComparisonPlan, folder: Path, of_methods: bool = True) -> Results:
    """`plan` has been checked, and the caller holds `folder`.

    Args:
        of_methods: Whether the sides stand for training methods, as in a study. If not, a
            fine-tune is meant to move otherwise than the base model.
    """
    earlier = (
        ComparisonRecord.read(folder / RECORD) if (folder / RECORD).exists() else ComparisonRecord()
    )
    given, rows, hashes = _gather(plan, folder)
    given += _reference(plan, folder)
    controls = [entry.path for entry in given if entry.variant == plan.sides[0].name]
    require_scorable(controls, plan.settings.scored(), plan.settings.resources)
    entries = comparable(given, folder / "resized", plan.notes)
    measured = _score(plan, entries)
    decoded = any(row.variant == REFERENCE for row in rows)
    rows += [r for r in _rows(given, entries, measured) if not (decoded and r.variant == REFERENCE)]
    videos = [_describe(entry, folder) for entry in entries]
    metric = plan.settings.metric or default_primary(tabulate(rows))
    settings = {"Primary metric": metric, **_settings(plan)}
    control = measured[plan.sides[0].name]
    hashes |= {f"weights of the metric {name}": each for name, each in control.weights.items()}
    hashes |= {
        f"weights of {plan.title(side)}": adapter_digest(side.weights, plan.pretrained.experts)
        for side in plan.sides
        if side.weights and plan.pretrained
    }
    record = ComparisonRecord(
        control=plan.sides[0].name,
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
            for name in control.sets
        },
        notes=[_without_paths(note, given) for note in plan.notes],
    )
    write_scores(folder / SCORES, rows, record.domains, {} if of_methods else _tuned_from(plan))
    record.after(earlier).write(folder / RECORD)
    # The verdict is read back from the files, so that `report` is sure to find the same.
    return report_in_place(folder)


def run_models(
    plan: ComparisonPlan, models: "Models", folder: Path
) -> dict[int, tuple[list[Path], list[Score]]]:
    """The videos and losses of each side that is a model, by its place. Workers share the sides.

    Each also scores its own videos, which the first worker then finds in the cache.
    """
    from motiontune.training import workers

    titles = map(plan.title, plan.sides)
    folders = distinct(re.sub(r"[^\w=-]+", "-", title).strip("-")[:60] for title in titles)
    metrics = [metric.name for metric in plan.settings.scored() if isinstance(metric, VideoMetric)]
    sides, made = [each for each in enumerate(plan.sides) if each[1].is_model], {}
    with workers.apart("generating") as check:
        for place, side in workers.own_share(sides):
            paths = models.generate(side, folder / "videos" / folders[place], check)
            made[place] = paths, list(models.losses(side)) if plan.measures_loss else []
        if workers.count() > 1 and made:
            videos = [path for paths, _ in made.values() for path in paths]
            score_files(videos, metrics, resources=plan.settings.resources)
    return {
        place: each for own in workers.gather(made, "generating") for place, each in own.items()
    }


def _gather(
    plan: ComparisonPlan, folder: Path
) -> tuple[list[MatchedVideo], list[Score], dict[str, str]]:
    """Every side's videos, the scores that only a model can give, and the model's hash."""
    if plan.pretrained is None:
        return [entry for side in plan.sides for entry in _in_folder(side, plan)], [], {}

    from motiontune.workflows.compare.models import Models, sampling_seed

    models, gathered, rows = Models(plan), list[MatchedVideo](), list[Score]()
    made = run_models(plan, models, folder)
    for place, side in enumerate(plan.sides):
        if not side.is_model:
            gathered += _in_folder(side, plan)
            continue
        paths, losses = made[place]
        gathered += [
            MatchedVideo(
                side.name,
                side.seed,
                case.prompt,
                case.caption,
                path,
                sampling_seed(side, index, case),
            )
            for index, (case, path) in enumerate(zip(plan.cases, paths, strict=True))
        ]
        rows += losses
    if strangers := [
        plan.title(side)
        for side in plan.sides
        if side.run and side.run.record.hashes.get("model") != models.digest
    ]:
        plan.notes.append(
            f"These were trained on other weights than this model has: {'; '.join(strangers)}."
        )
    if plan.measures_loss and plan.cases == plan.reference:
        rows += _attainable(plan, models, folder / "reference")
    return gathered, rows, {"model": models.digest}


def _in_folder(side: Side, plan: ComparisonPlan) -> Iterator[MatchedVideo]:
    for case in plan.cases:
        if side.videos and case.prompt in side.videos:
            yield MatchedVideo(
                side.name, side.seed, case.prompt, case.caption, side.videos[case.prompt]
            )


def _attainable(plan: ComparisonPlan, models: "Models", folder: Path) -> Iterator[Score]:
    """The guards' reference. Against the clips themselves, the VAE's own blur would be the fault
    of whichever model learned them best."""
    paths = [folder / f"{number:04d}-decoded.mp4" for number in range(1, len(plan.reference) + 1)]
    for case, path in zip(plan.reference, paths, strict=True):
        models.reproduce(case, path)
    scores = score_files(paths, WATCHED, resources=plan.settings.resources).videos
    for case, path in zip(plan.reference, paths, strict=True):
        for metric, value in scores[path].items():
            yield Score(REFERENCE, str(plan.sides[0].seed), case.prompt, metric, value)


def _reference(plan: ComparisonPlan, folder: Path) -> Iterator[MatchedVideo]:
    seed = plan.sides[0].seed
    for name, path in plan.reference_files.items():
        yield MatchedVideo(REFERENCE, seed, name, "", path)
    for number, case in enumerate(plan.reference, start=1):
        assert case.window
        path = folder / "reference" / f"{number:04d}.mp4"
        write_video(Video(case.window.read(), case.window.fps), path)
        yield MatchedVideo(REFERENCE, seed, case.prompt, case.caption, path)


def _score(plan: ComparisonPlan, entries: Sequence[MatchedVideo]) -> dict[str, Measured]:
    """By variant."""
    clips = [entry.path for entry in entries if entry.variant == REFERENCE]
    resources = plan.settings.resources  # All variants share it, and so its loaded models.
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
    """An unreadable video has undefined values, unless no side can show its prompt at all."""
    paths = {(entry.variant, entry.seed, entry.prompt): entry.path for entry in readable}
    prompts = {entry.prompt for entry in readable}
    scored = list(next(iter(measured[given[0].variant].videos.values())))
    for entry in given:
        if entry.prompt in prompts:
            path = paths.get((entry.variant, entry.seed, entry.prompt))
            undefined = dict.fromkeys(WATCHED if entry.variant == REFERENCE else scored)
            values = measured[entry.variant].videos[path] if path else undefined
            for metric, value in values.items():
                yield Score(entry.variant, str(entry.seed), entry.prompt, metric, value)


def _tuned_from(plan: ComparisonPlan) -> dict[str, str]:
    """The fine-tunes that are set against the base model with no clips to show their aim."""
    control = plan.sides[0]
    if not control.is_base or plan.reference:
        return {}
    return {side.name: control.name for side in plan.sides if side.weights}


def _without_paths(note: str, entries: Sequence[MatchedVideo]) -> str:
    """A comparison gets passed on, so a note names a video by its side and its prompt."""
    for entry in entries:
        note = note.replace(str(entry.path), f"{entry.variant}/{entry.prompt}{entry.path.suffix}")
    return note


def _describe(entry: MatchedVideo, folder: Path) -> ComparedVideo:
    # Links are resolved, since ".." leads out of the real folder and not out of a link to it.
    path = os.path.relpath(entry.path.parent.resolve() / entry.path.name, folder.resolve())
    return ComparedVideo(
        variant=entry.variant,
        seed=str(entry.seed),
        prompt=entry.prompt,
        caption=entry.caption,
        path=Path(path).as_posix(),
        sha256=file_digest(entry.path),
        sampling_seed=entry.sampling_seed,
    )


def _settings(plan: ComparisonPlan) -> dict[str, str]:
    settings = {
        "Prompts": str(len(plan.cases)),
        "Seeds": ", ".join(dict.fromkeys(str(side.seed) for side in plan.sides)),
        "Reference clips": str(len(plan.reference or plan.reference_files) or "none"),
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
