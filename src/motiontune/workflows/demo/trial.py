"""Trying a LoRA of the built-in model on its lesson, with the world's exact judgement."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motiontune.backbone.pipeline import Pipeline
from motiontune.finetune.tuned import Tuned
from motiontune.randomness import rng
from motiontune.simulator.appearances import COLOURS, draw_appearance
from motiontune.simulator.clips import Clip, caption
from motiontune.simulator.lessons import OTHER_COLOURS, Lesson
from motiontune.simulator.measures import does
from motiontune.simulator.motions import TRAINED
from motiontune.tracks.modules import TAP_MODULES
from motiontune.video import Video
from motiontune.workflows.train.preserving import BUILTIN_PRESERVED

OLD_MOTIONS = [name for name in TRAINED if name not in (*BUILTIN_PRESERVED, "wander", "still")]
"""Motions that the model knows, and that the preserving captions leave out."""
_FIRST_SEED = 7000


class Attempt(NamedTuple):
    prompt: str
    video: Video
    done: bool
    """Whether the video does the motion that its prompt asks for."""


@dataclass(frozen=True)
class Trial:
    """Trials with one `seed` meet the same noise. Without `weights`, it is the base model's."""

    pipeline: Pipeline
    lesson: Lesson
    weights: Path | None = None
    seed: int = 0
    strength: float = 1.0

    def new_motion(self, count: int, from_images: bool = False) -> list[Attempt]:
        """In colours that the clips lack. The first frames are of other takes, on other floors."""
        colours = list(islice(cycle(OTHER_COLOURS), count))
        prompts = list(map(self.lesson.caption, colours))
        videos = self._generate(prompts, self._first_frames(colours) if from_images else None)
        done = map(self.lesson.is_done, (video.frames for video in videos), colours)
        return list(map(Attempt, prompts, videos, done))

    def old_motions(self) -> list[Attempt]:
        prompts = list(map(caption, cycle(COLOURS), OLD_MOTIONS))
        videos = self._generate(prompts)
        done = map(does, (video.frames for video in videos), OLD_MOTIONS)
        return list(map(Attempt, prompts, videos, done))

    def copies(self, attempts: Sequence[Attempt]) -> int:
        """How many of them have the floor of the lesson's clips."""
        return sum(self.lesson.copies_floor(attempt.video.frames) for attempt in attempts)

    def _first_frames(self, colours: Sequence[str]) -> NDArray[np.uint8]:
        frames = []
        for index, colour in enumerate(colours):
            shot = self.lesson.draw(_FIRST_SEED + self.seed, index).shot
            look = draw_appearance(rng(self.seed, "first frame", index), colour)
            frames.append(Clip(shot, look).frames[0])
        return np.stack(frames)

    def _generate(self, prompts: list[str], images: NDArray[np.uint8] | None = None) -> list[Video]:
        sampling, first = self.pipeline.pretrained.defaults, _FIRST_SEED + 100 * self.seed
        *texts, negative = self.pipeline.encode_texts([*prompts, sampling.negative_prompt])
        tuned = Tuned.open(self.pipeline, self.weights, TAP_MODULES, self.strength)
        return tuned.generate(texts, negative, range(first, first + len(prompts)), sampling, images)
