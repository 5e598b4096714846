"""One training run on a lesson, and its exact counts. Both are kept on disk for the next call."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import motiontune
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import BUILTIN, open_pretrained
from motiontune.data.labellers import Labeller
from motiontune.data.moving import moving_cells
from motiontune.files.storage import write_json
from motiontune.geometry import Geometry
from motiontune.simulator.lessons import Lesson, write_lesson
from motiontune.training.runs.folder import LAST, checkpoint_path
from motiontune.workflows.demo.trial import Attempt, Trial
from motiontune.workflows.train import method
from motiontune.workflows.train.presets import PRESETS


def _all_moving(geometry: Geometry) -> Labeller:
    return Labeller("ones", {}, lambda x: {"moving": np.ones_like(moving_cells(x, geometry))})


@dataclass(frozen=True)
class Method:
    settings: dict[str, object] = field(default_factory=dict)
    change: AbstractContextManager[object] = field(default_factory=nullcontext)
    """Takes a term out of the preset `motion`, or adds one."""


_WITH_HEAD = replace(PRESETS["portable"], motion_only=True)
METHODS = {
    "motion": Method(),
    "plain": Method({"preset": "flow", "steps": 200, "previews": 0}),
    "no mask": Method(change=patch.object(method, "moving_labeller", _all_moving)),
    "no preserving": Method(change=patch.object(method, "other_captions", return_value=[])),
    "no steadying": Method(change=patch.object(method, "filmed_for", lambda _, clips: (clips, []))),
    "with the head": Method(change=patch.dict(PRESETS, motion=_WITH_HEAD)),
    "rank 2": Method({"rank": 2}),
    "rank 32": Method({"rank": 32}),
    "feed-forward": Method({"feed_forward": True}),
    "long": Method({"steps": 600, "previews": 0}),
}


@dataclass(frozen=True)
class Arm:
    out: Path
    lesson: Lesson
    clips: int
    seed: int
    method: str

    @property
    def source(self) -> Path:
        camera = "-hand-held" if self.lesson.hand_held else ""
        return self.out / "clips" / f"{self.lesson.motion}{camera}-{self.clips}-{self.seed}"

    @property
    def run(self) -> Path:
        return self.out / "runs" / f"{self.source.name}-{self.method.replace(' ', '-')}"

    def weights(self, step: int | None = None) -> Path:
        """Trains the run if it has not finished. By default, its last weights."""
        if not (done := self.run / "finished").exists():
            if not self.source.exists():
                write_lesson(self.lesson, self.source, self.seed, self.clips)
            with METHODS[self.method].change:
                settings = METHODS[self.method].settings
                motiontune.train(self.source, out=self.run, seed=self.seed, **settings)
            done.touch()
        return checkpoint_path(self.run, step) if step else self.run / LAST

    def count(
        self, what: str, step: int | None = None, strength: float = 1.0, **options: int
    ) -> dict[str, float]:
        """The shares that `COUNTS[what]` gives."""
        path = self.run / ("-".join(map(str, [what, step, strength, *options.values()])) + ".json")
        if not path.exists():
            weights = None if self.method == "base" else self.weights(step)
            trial = Trial(builtin(), self.lesson, weights, self.seed, strength)
            write_json(path, COUNTS[what](trial, **options))
        return json.loads(path.read_text())


@cache
def builtin() -> Pipeline:
    return Pipeline(open_pretrained(BUILTIN), torch.device("cpu"))


def share_done(attempts: list[Attempt]) -> float:
    return np.mean([attempt.done for attempt in attempts])


def _new_motion(trial: Trial, samples: int = 20) -> dict[str, float]:
    attempts = trial.new_motion(samples)
    return {"new": share_done(attempts), "copies": trial.copies(attempts) / samples}


COUNTS = {
    "new_motion": _new_motion,
    "old_motions": lambda trial: {"old": share_done(trial.old_motions())},
    "from_images": lambda trial: {"from_image": share_done(trial.new_motion(10, True))},
}
