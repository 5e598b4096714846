"""Distil the small reader from V-JEPA2.

At 64 pixels V-JEPA2 reacts more to colour and to the VAE's artefacts than to motion. So the
teacher sees each action at twice the size, with a yellow block on a plain floor. The student must
give those features from any appearance, before or after a round trip through the VAE.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import tyro
from torch import Tensor
from torch.nn import functional as F

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import decode, encode
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.editing.condition import principal_axes
from motiontune.files.cache import Arrays, Cache
from motiontune.perception.behaviour import describe
from motiontune.perception.readers import SmallReader, Vjepa2Reader, small_network
from motiontune.randomness import rng
from motiontune.simulator.appearances import Appearance, draw_appearance
from motiontune.simulator.clips import draw_clip
from motiontune.simulator.motions import STRAIGHT, TRAINED
from motiontune.tape import Tape
from motiontune.training.loop import Schedule, fit, rise_and_fall
from motiontune.training.objective import Losses, Objective

SEED = 1004
GROUP, GROUPS = 16, 20
"""Actions are made in groups. The first is held out."""
CPU = torch.device("cpu")


class Teacher(Vjepa2Reader):
    """Every patch, with none averaged."""

    _features = Vjepa2Reader._patches


class Plain(Appearance):
    def floor_pattern(self, points: np.ndarray) -> np.ndarray:
        return np.ones(points.shape[:2], np.float32)


def make_group(index: int, teacher: Vjepa2Reader, pipeline: Pipeline) -> Arrays:
    """The teacher's features of each action, and six videos of it: two through the VAE."""
    random = rng(SEED, "looks", index)
    scenes = [(STRAIGHT, ["pusher"]), (TRAINED, ["pusher"]), (TRAINED, []), (TRAINED, ["ball"])]
    shots = [
        draw_clip(SEED, n, *scenes[random.integers(len(scenes))]).shot
        for n in range(index * GROUP, (index + 1) * GROUP)
    ]
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        features = teacher(np.stack([shot.render(Plain("yellow")) for shot in shots]))
    videos = np.array([[shot.render(draw_appearance(random)) for _ in range(6)] for shot in shots])
    for look in 0, 1:
        videos[:, look] = decode(pipeline.load_vae(), encode(pipeline.load_vae(), videos[:, look]))
    return {"features": features.half().numpy(), "videos": videos}


@dataclass(frozen=True)
class Lessons:
    names: list[str]
    videos: Tensor
    features: Tensor


class Distillation(Objective[Lessons]):
    def __init__(self) -> None:
        teacher, pipeline = Teacher(16, 128, CPU), Pipeline(open_pretrained("builtin"), CPU)
        groups = [
            Cache().fetch(
                "distillation",
                {"seed": SEED, "group": index, "teacher": teacher.key},
                lambda index=index: make_group(index, teacher, pipeline),
            )
            for index in range(GROUPS)
        ]
        self.videos, features = (
            torch.from_numpy(np.concatenate([group[name] for group in groups]))
            for name in ("videos", "features")
        )
        torch.manual_seed(SEED)
        self.network = small_network().to(memory_format=torch.channels_last_3d)
        self.student = SmallReader(CPU, self.network)
        self.shared = dict(self.network.named_parameters())
        axes = principal_axes(features[GROUP:].split(GROUP), self.network[-1].out_channels)
        compressed = torch.stack([each.float() @ axes for each in features])
        self.features = compressed - compressed[GROUP:].mean(0)  # less each place's own

    def batches(self, samples: range) -> Iterator[Lessons]:
        random = rng(SEED, "lessons", samples.start)
        actions = random.integers(GROUP, len(self.videos), len(samples))
        videos = self.videos[actions, random.integers(6, size=len(samples))]
        # Swapping channels turns each of the world's colours into another.
        videos = videos[..., random.permutation(3)]
        yield Lessons(list(map(str, actions)), videos, self.features[actions])

    def losses(self, batch: Lessons, tape: Tape) -> Losses:
        loss = F.mse_loss(self.student(batch.videos), batch.features)
        return Losses(loss, logs={"loss": loss})

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        taught, read = (
            describe(self.features[:GROUP]),
            describe(self.student(self.videos[:GROUP, 0])),
        )
        return {"heldout_cosine": (taught * read).sum(1).mean().item()}

    def publish(self, path: Path) -> None:
        weights = {name: value.detach().half().contiguous() for name, value in self.shared.items()}
        safetensors.torch.save_file(weights, path)


def main(work: Path, /, steps: int = 1000) -> None:
    """Write WORK/reader.safetensors. The same command again resumes."""
    objective = Distillation()
    fit(
        objective,
        [torch.optim.AdamW(objective.parameters.values(), 3e-3, betas=(0.9, 0.99))],
        Schedule(steps, 16, rate=lambda step: rise_and_fall(step, steps)),
        work,
        evaluate=objective.evaluate,
        publish=lambda _: objective.publish(work / "reader.safetensors"),
    )


if __name__ == "__main__":
    tyro.cli(main)
