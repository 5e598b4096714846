"""Carrying out a comparison: gather each side's videos, score them, and report on the table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from motiontune.evaluation.guards import MARGINS
from motiontune.evaluation.metrics.interface import SetMetric
from motiontune.evaluation.pages.figures import thin
from motiontune.evaluation.pages.run import logged_curve
from motiontune.evaluation.prompts import distinct
from motiontune.evaluation.record import RECORD, SCORES, ComparedVideo, Record, TrainingLog
from motiontune.evaluation.results import Results
from motiontune.evaluation.scoring import score_files
from motiontune.evaluation.table import REFERENCE, Score, write_scores
from motiontune.progress import say
from motiontune.storage import digest, file_digest
from motiontune.training.history import read_history
from motiontune.video import Video, read_image, read_video, write_video
from motiontune.workflows.compare_plan import Plan
from motiontune.workflows.compare_sides import Side
from motiontune.workflows.report import report_in_place


@dataclass(frozen=True)
class _Entry:
    """A video file, and its place in the table."""

    variant: str
    seed: int
    prompt: str
    caption: str
    path: Path
    sampling_seed: int | None = None


def run_comparison(plan: Plan, folder: Path) -> Results:
    """`plan` has been checked, and the caller holds `folder`."""
    entries, rows, hashes = _gather(plan, folder)
    entries = list(_at_one_size(plan, [*entries, *_reference(plan, folder)], folder))
    scored, distances = _score(plan, entries)
    videos = [_describe(entry, folder) for entry in entries]
    settings = _settings(plan)
    hashes |= {
        f"weights of {_title(side, plan)}": file_digest(side.weights)
        for side in plan.sides
        if side.weights
    }
    record = Record(
        control=plan.sides[0].name,
        metric=plan.settings.metric,
        settings=settings,
        hashes={
            "prompts": digest([[case.prompt, case.caption] for case in plan.cases]),
            "settings": digest(settings),
            **hashes,
            "videos": digest([[v.variant, v.seed, v.prompt, v.sha256] for v in videos]),
        },
        videos=videos,
        logs=list(_logs(plan.sides)),
        distances=distances,
        notes=plan.notes,
    )
    write_scores(folder / SCORES, [*rows, *scored])
    record.write(folder / RECORD)
    # The verdict is read back from the files, so that `report` is sure to find the same.
    return report_in_place(folder, record.control)


def _gather(plan: Plan, folder: Path) -> tuple[list[_Entry], list[Score], dict[str, str]]:
    """Every side's videos, the scores that only a model can give, and the model's hash."""
    entries = {
        side.name: [
            _Entry(side.name, side.seed, case.prompt, case.caption, side.videos[case.prompt])
            for case in plan.cases
        ]
        for side in plan.sides
        if side.videos
    }
    if plan.checkpoint is None:
        return [entry for own in entries.values() for entry in own], [], {}

    from motiontune.workflows.compare_models import Models, sampling_seed

    models, gathered, rows = Models(plan), [], list[Score]()
    titles = [_title(side, plan) for side in plan.sides]
    folders = distinct(re.sub(r"[^\w=-]+", "-", title).strip("-")[:60] for title in titles)
    for side, title, name in zip(plan.sides, titles, folders, strict=True):
        if not side.is_model:
            gathered += entries[side.name]
            continue
        say(f"Generating {len(plan.cases)} videos with {title}.")
        paths = models.generate(side, folder / "videos" / name)
        gathered += [
            _Entry(
                side.name, side.seed, case.prompt, case.caption, path, sampling_seed(side, index)
            )
            for index, (case, path) in enumerate(zip(plan.cases, paths, strict=True))
        ]
        if plan.measures_loss:
            rows += models.losses(side)
        if side.run and side.run.record.hashes.get("model") != models.digest:
            plan.notes.append(f"{title} was trained on other weights than this model has.")
    return gathered, rows, {"model": models.digest}


def _reference(plan: Plan, folder: Path) -> Iterator[_Entry]:
    seed = plan.sides[0].seed
    for name, path in plan.reference_files.items():
        yield _Entry(REFERENCE, seed, name, "", path)
    for number, case in enumerate(plan.reference, start=1):
        assert case.window
        path = folder / "reference" / f"{number:04d}.mp4"
        write_video(Video(case.window.read(), case.window.fps), path)
        yield _Entry(REFERENCE, seed, case.prompt, case.caption, path)


def _at_one_size(plan: Plan, entries: Sequence[_Entry], folder: Path) -> Iterator[_Entry]:
    """Metrics count pixels, so a smaller video would win unfairly. Copy such sets at one size."""
    sizes = {entry.path: read_image(entry.path).shape[:2] for entry in entries}
    matched: dict[str, set[tuple[int, int]]] = {case.prompt: set() for case in plan.cases}
    for entry in entries:
        if entry.variant != REFERENCE:
            matched[entry.prompt].add(sizes[entry.path])
    if uneven := sum(len(own) > 1 for own in matched.values()):
        plan.notes.append(f"Matched videos of unequal size are scored at the smallest: {uneven}.")
    for number, entry in enumerate(entries, start=1):
        own = matched.get(entry.prompt) or matched[plan.cases[0].prompt]
        smallest = min(own, key=lambda size: (size[0] * size[1], size))
        if len(own) == 1 and sizes[entry.path] == smallest:
            yield entry
            continue
        copy = folder / "resized" / f"{number:04d}.mp4"
        write_video(read_video(entry.path, smallest), copy)
        yield replace(entry, path=copy)


def _score(
    plan: Plan, entries: Sequence[_Entry]
) -> tuple[list[Score], dict[str, dict[str, float | None]]]:
    """The rows of the table, and the metrics of whole sets by metric and variant."""
    chosen = plan.settings.scored()
    clips = [entry.path for entry in entries if entry.variant == REFERENCE]
    rows: list[Score] = []
    distances: dict[str, dict[str, float | None]] = {
        metric.name: {} for metric in chosen if isinstance(metric, SetMetric)
    }
    for variant in dict.fromkeys(entry.variant for entry in entries):
        if variant == REFERENCE and not plan.asks_learned:
            continue  # Its rows would widen the guards.
        own = [entry for entry in entries if entry.variant == variant]
        scores = score_files(
            [entry.path for entry in own],
            list(MARGINS) if variant == REFERENCE else [metric.name for metric in chosen],
            reference=clips,
            resources=plan.settings.resources,
        )
        for entry in own:
            values = scores.videos[entry.path].items()
            rows += [Score(variant, str(entry.seed), entry.prompt, *value) for value in values]
        for name, value in scores.sets.items():
            distances[name][variant] = value
    return rows, distances


def _describe(entry: _Entry, folder: Path) -> ComparedVideo:
    inside = entry.path.is_relative_to(folder)
    return ComparedVideo(
        variant=entry.variant,
        seed=str(entry.seed),
        prompt=entry.prompt,
        caption=entry.caption,
        path=(entry.path.relative_to(folder) if inside else entry.path.absolute()).as_posix(),
        sha256=file_digest(entry.path),
        sampling_seed=entry.sampling_seed,
    )


def _settings(plan: Plan) -> dict[str, str]:
    settings = {
        "Prompts": str(len(plan.cases)),
        "Seeds": ", ".join(dict.fromkeys(str(side.seed) for side in plan.sides)),
        "Reference clips": str(len(plan.reference or plan.reference_files) or "none"),
    }
    if plan.checkpoint is None:
        return settings
    samplings = [plan.sampling(case) for case in plan.cases]
    first, shapes = samplings[0], (f"{s.frames}×{s.height}×{s.width}" for s in samplings)
    return settings | {
        "Model": Path(plan.checkpoint.name).name,
        "Frames × height × width": ", ".join(dict.fromkeys(shapes)),
        "Sampling": f"{first.steps} steps, guidance {first.guidance:g}, from "
        + ("each clip's first frame" if plan.from_image else "text"),
        "Negative prompt": first.negative_prompt or "none",
    }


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


def _title(side: Side, plan: Plan) -> str:
    several = len({other.seed for other in plan.sides}) > 1
    return f"{side.name}, seed {side.seed}" if several else side.name
