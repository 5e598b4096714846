"""`motiontune demo`: teach the built-in model a new motion, beside a plain LoRA."""

from pathlib import Path

from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.errors import InputError
from motiontune.files.outputs import claim_folder
from motiontune.workflows.compare import compare
from motiontune.workflows.demo.results import Demo
from motiontune.workflows.train import train

MOTION = "bounce"
CLIPS = 6
SAMPLES = 20


def demo(
    *, out: str | Path = "motiontune-demo", steps: int | None = None, samples: int = SAMPLES
) -> Demo:
    """Teach the built-in model a motion that it has never seen, from six clips of one look.

    It simulates the clips, trains a plain LoRA and the preset motion, judges both, and shows an
    edit too. Nothing is downloaded.

    Args:
        out: The folder for the clips, the runs, the comparison and report.html.
        steps: Training steps. By default as many as `train` chooses.
        samples: How many videos of each model to judge.
    """
    if not 1 <= samples <= 1024:
        raise InputError(f"samples cannot be {samples}: use 1 to 1024.")

    from motiontune.simulator.lessons import Lesson, write_lesson
    from motiontune.workflows.demo.page import show

    with claim_folder(Path(out).expanduser(), "demo") as folder:
        lesson, clips = Lesson(MOTION), folder / "lesson"
        write_lesson(lesson, clips, seed=0, count=CLIPS)
        for name, preset in ("plain", "flow"), ("motion", "motion"):
            train(clips, out=folder / name, model=BUILTIN, preset=preset, steps=steps, previews=0)
        results = compare("base", folder / "plain", folder / "motion", out=folder / "comparison")
        return show(folder, lesson, results, samples)
