"""The world's exact counts for a LoRA of the built-in model that was trained on a lesson."""

from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import BUILTIN, open_pretrained
from motiontune.finetune.tuned import Tuned
from motiontune.randomness import rng
from motiontune.simulator.appearances import COLOURS, draw_appearance
from motiontune.simulator.clips import Clip, caption
from motiontune.simulator.lessons import OTHER_COLOURS, Lesson
from motiontune.simulator.measures import does
from motiontune.simulator.motions import TRAINED
from motiontune.tracks.modules import TAP_MODULES
from motiontune.workflows.train.preserving import BUILTIN_PRESERVED

OLD_MOTIONS = [name for name in TRAINED if name not in (*BUILTIN_PRESERVED, "wander", "still")]
"""Motions that the model knows, and that the preserving captions leave out."""
NEW_SAMPLES = 20
_FIRST_SEED = 7000


@dataclass(frozen=True)
class Judged:
    """Each seed of a lesson has its own noise, which all of its LoRAs share."""

    lesson: Lesson
    seed: int
    weights: Path | None
    strength: float = 1.0

    def new_motion(self, samples: int = NEW_SAMPLES) -> dict[str, float]:
        """The shares of videos, in colours that the clips lack, that do it and that copy."""
        colours = list(islice(cycle(OTHER_COLOURS), samples))
        videos = self._generate([self.lesson.caption(colour) for colour in colours])
        return {
            "new": np.mean(list(map(self.lesson.is_done, videos, colours))),
            "copies": np.mean(list(map(self.lesson.copies_floor, videos))),
        }

    def old_motions(self) -> dict[str, float]:
        videos = self._generate(list(map(caption, cycle(COLOURS), OLD_MOTIONS)))
        return {"old": np.mean(list(map(does, videos, OLD_MOTIONS)))}

    def from_images(self, samples: int = 10) -> dict[str, float]:
        """The share that do it from the first frames of other performances, on other floors."""
        colours = list(islice(cycle(OTHER_COLOURS), samples))
        clips = [
            Clip(
                self.lesson.draw(_FIRST_SEED + self.seed, index).shot,
                draw_appearance(rng(self.seed, "first frame", index), colour),
            )
            for index, colour in enumerate(colours)
        ]
        images = np.stack([clip.frames[0] for clip in clips])
        videos = self._generate([self.lesson.caption(colour) for colour in colours], images)
        return {"from_image": np.mean(list(map(self.lesson.is_done, videos, colours)))}

    def _generate(self, prompts: list[str], images: np.ndarray | None = None) -> list[np.ndarray]:
        pipeline, first = _pipeline(), _FIRST_SEED + 100 * self.seed
        sampling = pipeline.pretrained.defaults
        *texts, negative = pipeline.encode_texts([*prompts, sampling.negative_prompt])
        tuned = Tuned.open(pipeline, self.weights, TAP_MODULES, self.strength)
        seeds = range(first, first + len(prompts))
        return [video.frames for video in tuned.generate(texts, negative, seeds, sampling, images)]


@cache
def _pipeline() -> Pipeline:
    return Pipeline(open_pretrained(BUILTIN), torch.device("cpu"))
