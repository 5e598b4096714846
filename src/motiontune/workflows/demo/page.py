"""The demo's page: the base model, a plain LoRA and the preset `motion`, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import BUILTIN, open_pretrained
from motiontune.devices import pick_device
from motiontune.evaluation.comparison.results import Results
from motiontune.pages.run import RunPage, write_run_page
from motiontune.pages.videos import VideoRow
from motiontune.simulator.clips import draw_pair
from motiontune.simulator.lessons import Lesson
from motiontune.simulator.motions import FPS
from motiontune.training.runs.folder import PAGE
from motiontune.training.runs.history import read_history
from motiontune.video import Video
from motiontune.workflows.demo.results import Demo, Tally
from motiontune.workflows.demo.trial import Attempt, Trial
from motiontune.workflows.edit import edit

_SHOWN_CLIPS, _SHOWN_NEW, _SHOWN_OLD = 3, 3, 2
_EDIT_SEED = 1000


def trials(folder: Path, lesson: Lesson) -> dict[str, Trial]:
    """The demo's three models, by their labels."""
    pipeline = Pipeline(open_pretrained(BUILTIN), pick_device())
    runs = {"base": None, "plain LoRA": folder / "plain", "motion": folder / "motion"}
    return {label: Trial(pipeline, lesson, run) for label, run in runs.items()}


def show(folder: Path, lesson: Lesson, results: Results, samples: int) -> Demo:
    new, old, tallies = {}, {}, []
    for label, trial in trials(folder, lesson).items():
        new[label], old[label] = trial.new_motion(samples), trial.old_motions()
        successes, kept = (sum(attempt.done for attempt in own[label]) for own in (new, old))
        tallies.append(Tally(samples, successes, trial.copies(new[label]), len(old[label]), kept))
    base, plain, tuned = tallies
    verdict = results.verdicts["motion"]
    result = Demo(
        folder / PAGE, lesson.motion, base, plain, tuned, verdict, results.headline, results.figures
    )
    log = read_history(folder / "motion")
    page = RunPage(
        title="Teaching a new motion",
        headline=result.sentence,
        detail=result.tally,
        notes=results.notes,
        step=int(log[-1]["step"]),
        steps=int(log[-1]["step"]),
        facts={
            "Model": "built-in, a 64-pixel miniature of Wan",
            "Clips": "simulated, of one block on one floor",
            "Shown": "the first samples, not the best",
        },
        metrics=log,
        rows=[
            _clips_row(lesson),
            *side_by_side(new, _SHOWN_NEW, "The new motion, in another colour"),
            *side_by_side(old, _SHOWN_OLD, "A motion that the model knew"),
            edit_row(),
        ],
        links={"The evidence for the verdict": f"comparison/{PAGE}"},
    )
    write_run_page(result.page, page)
    return result


def side_by_side(
    attempts: Mapping[str, Sequence[Attempt]], most: int, note: str = ""
) -> Iterator[VideoRow]:
    for each in list(zip(*attempts.values(), strict=True))[:most]:
        videos = {label: attempt.video for label, attempt in zip(attempts, each, strict=True)}
        yield VideoRow(each[0].prompt, videos, note)


def edit_row() -> VideoRow:
    """An edit from an instruction alone, beside the frozen model's."""
    pair = draw_pair(_EDIT_SEED, 0)
    source = Video(pair.source.frames, FPS)
    frozen = edit(source, pair.instruction, model=BUILTIN, frozen=True)
    edited = edit(source, pair.instruction, model=BUILTIN)
    assert edited.demonstration
    videos = {"source": source, "frozen model": frozen, "its demonstration": edited.demonstration}
    return VideoRow(
        f"An edit: {pair.instruction}", {**videos, "edit": edited}, edited.gates.summary
    )


def _clips_row(lesson: Lesson) -> VideoRow:
    clips = {f"clip {n + 1}": Video(lesson.draw(0, n).frames, FPS) for n in range(_SHOWN_CLIPS)}
    return VideoRow(lesson.caption(lesson.look.colour), clips, "What both LoRAs were trained on")
