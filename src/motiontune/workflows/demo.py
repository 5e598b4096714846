"""`motiontune demo`: teach the built-in model a new motion, and show before and after."""

from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from motiontune.backbone.wan.pretrained import BUILTIN, open_pretrained
from motiontune.errors import InputError
from motiontune.evaluation.comparison.results import Results
from motiontune.files.outputs import claim_folder
from motiontune.pages.videos import VideoRow
from motiontune.progress import counted
from motiontune.simulator.motions import FPS, MOTIONS
from motiontune.training.runs.folder import PAGE
from motiontune.training.runs.history import read_history
from motiontune.video import Video
from motiontune.workflows.compare import compare
from motiontune.workflows.edit import edit
from motiontune.workflows.train import train
from motiontune.workflows.world import world

MOTION = "out-and-back"
CLIPS = 160
STEPS = 400
TRACK_WEIGHT = 2.0
"""With the paper's weight of 0.10, the track head would learn too little in so few steps."""
SAMPLES = 32
_SHOWN = 4
_FIRST_SEED = 1000


@dataclass(frozen=True)
class Demo:
    page: Path
    motion: str
    samples: int
    base_successes: int
    """In how many samples the base model does the motion, as read from their pixels."""
    tuned_successes: int
    verdict: str
    """The outcome of comparing the tuned model with the base model on the held-out clips."""
    sentence: str
    """The verdict's headline."""
    figures: str

    @property
    def tally(self) -> str:
        return (
            f"Asked for a block that {MOTIONS[self.motion].words.format(s='s')}, the tuned model "
            f"draws one in {self.tuned_successes} of {counted(self.samples, 'sample')}, and the "
            f"base model in {self.base_successes}."
        )

    def __str__(self) -> str:
        return f"Verdict: {self.sentence}\n{self.figures}\n{self.tally}\nOpen {self.page}"


def demo(
    *, out: str | Path = "motiontune-demo", steps: int = STEPS, samples: int = SAMPLES
) -> Demo:
    """Teach the built-in model a motion that it has never seen, and show before and after.

    It simulates clips, trains on them, judges the result, and shows an edit too. Nothing is
    downloaded.

    Args:
        out: The folder for the clips, the run, the comparison and report.html.
        steps: Training steps.
        samples: How many videos of each model to judge.
    """
    if not 1 <= samples <= 1024:
        raise InputError(f"samples cannot be {samples}: use 1 to 1024.")
    with claim_folder(Path(out).expanduser(), "demo") as folder:
        clips, run = folder / "clips", folder / "run"
        world(out=clips, clips=CLIPS, motions=[MOTION])
        train(clips, out=run, model=BUILTIN, steps=steps, track_weight=TRACK_WEIGHT, previews=0)
        results = compare("base", run, out=folder / "comparison")
        return _show(folder, _sample(run, samples), results, steps)


def _sample(run: Path, count: int) -> list[tuple[str, Video, Video]]:
    """Prompts in every colour, each with its base and its tuned video from one seed."""
    from motiontune.backbone.pipeline import Pipeline
    from motiontune.devices import pick_device
    from motiontune.finetune.tuned import Tuned
    from motiontune.simulator.clips import prompts
    from motiontune.tracks.modules import TAP_MODULES

    pipeline = Pipeline(open_pretrained(BUILTIN), pick_device())
    sampling, asked = pipeline.pretrained.defaults, list(islice(cycle(prompts(MOTION)), count))
    *texts, negative = pipeline.encode_texts([*asked, sampling.negative_prompt])
    seeds = range(_FIRST_SEED, _FIRST_SEED + count)
    base, tuned = (
        Tuned.open(pipeline, source, TAP_MODULES).generate(texts, negative, seeds, sampling)
        for source in (None, run)
    )
    return list(zip(asked, base, tuned, strict=True))


def edit_row() -> VideoRow:
    """An edit from an instruction alone, beside the frozen model's."""
    from motiontune.simulator.clips import draw_pair

    pair = draw_pair(_FIRST_SEED, 0)
    source = Video(pair.source.frames, FPS)
    frozen = edit(source, pair.instruction, model=BUILTIN, frozen=True)
    edited = edit(source, pair.instruction, model=BUILTIN)
    assert edited.demonstration
    videos = {"source": source, "frozen model": frozen, "its demonstration": edited.demonstration}
    return VideoRow(
        f"An edit: {pair.instruction}", {**videos, "edit": edited}, edited.gates.summary
    )


def _show(
    folder: Path, samples: list[tuple[str, Video, Video]], results: Results, steps: int
) -> Demo:
    from motiontune.pages.run import RunPage, write_run_page
    from motiontune.simulator.measures import does
    from motiontune.workflows.train.previews import tracked

    result = Demo(
        page=folder / PAGE,
        motion=MOTION,
        samples=len(samples),
        base_successes=sum(does(base.frames, MOTION) for _, base, _ in samples),
        tuned_successes=sum(does(tuned.frames, MOTION) for _, _, tuned in samples),
        verdict=results.verdicts["run"],
        sentence=results.headline,
        figures=results.figures,
    )
    rows = [
        VideoRow(prompt, {"base": base, "tuned": tuned, **tracked({"base": base, "tuned": tuned})})
        for prompt, base, tuned in samples[:_SHOWN]
    ]
    page = RunPage(
        title="Teaching a new motion",
        headline=result.sentence,
        detail=f"{result.figures} {result.tally}",
        notes=results.notes,
        step=steps,
        steps=steps,
        facts={
            "Model": "built-in, a 64-pixel miniature of Wan",
            "Clips": f"{CLIPS}, simulated",
            "Shown": f"the first {counted(len(rows), 'sample')}, not the best",
        },
        metrics=read_history(folder / "run"),
        rows=[*rows, edit_row()],
        links={"The evidence for the verdict": f"comparison/{PAGE}"},
    )
    write_run_page(result.page, page)
    return result
