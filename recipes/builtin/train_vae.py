"""Step 1: train the VAE on the world and on procedural textures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import tyro
from diffusers import AutoencoderKLWan
from muon import fold_kernels, optimisers, unfolded
from parts import new_vae
from textures import draw_layers, draw_picture
from torch import Tensor
from torch.nn import functional as F
from whole_clips import decode, encode

from motiontune.backbone.wan.autoencoder import to_signal
from motiontune.files.weights import write_weights
from motiontune.randomness import rng
from motiontune.simulator.clips import draw_clip
from motiontune.simulator.motions import FRAMES, STRAIGHT, TRAINED
from motiontune.tape import Tape
from motiontune.training.loop import Schedule, fit, rise_and_fall
from motiontune.training.objective import Losses, Objective

SEED = 1001
BETA = 3.0
GUIDED_STEPS = 1500


@dataclass(frozen=True)
class Crops:
    names: list[str]
    signal: Tensor
    """`(B, 3, T, H, W)`"""
    noise: Tensor
    guide: float
    """Falls from 1 to 0 over the first steps."""


class Reconstruction(Objective[Crops]):
    """L = ½ log(MSE + 10⁻³) + β · KL / pixels, for each crop.

    The logarithm stops hard textures from drowning out the world. A sample is a whole batch:
    mostly small crops about the block, and now and then whole clips.

    Left alone, the VAE settles on grey pictures. So at first, in place of the KL term, three
    channels are drawn towards a thumbnail in colour.
    """

    def __init__(self, vae: AutoencoderKLWan) -> None:
        fold_kernels(vae)
        self.vae = vae
        self.shared = dict(vae.named_parameters())
        self.clips = []
        for index in range(700):
            clip = draw_clip(SEED, index, TRAINED + STRAIGHT)
            self.clips.append((clip.frames, clip.shot.centres()))
        self.pictures = [draw_picture(rng(SEED, "picture", index)) for index in range(400)]

    def batches(self, samples: range) -> Iterator[Crops]:
        for index in samples:
            random = rng(SEED, "crops", index)
            count, frames, side = (1, FRAMES, 64) if index % 6 == 5 else (3, 9, 32)
            crops = [self._world(random, frames, side) for _ in range(count)]
            crops += [draw_layers(self.pictures, random, frames, side) for _ in range(count)]
            shape = (len(crops), self.vae.z_dim, frames // 4 + 1, side // 8, side // 8)
            noise = torch.from_numpy(random.standard_normal(shape, np.float32))
            guide = max(1 - index / GUIDED_STEPS, 0)
            yield Crops([f"batch {index}"], to_signal(np.stack(crops)), noise, guide)

    def losses(self, batch: Crops, tape: Tape) -> Losses:
        with torch.autocast("cpu", torch.bfloat16):
            mean, log_variance = encode(self.vae, batch.signal)
            log_variance = log_variance.clamp(-20, 4)
            output = decode(self.vae, mean + (log_variance / 2).exp() * batch.noise)
        error = (output - batch.signal).square().flatten(1).mean(1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance) / 2
        rate = BETA * divergence.sum() / output.numel()
        padded = F.pad(batch.signal, (0, 0, 0, 0, 3, 0), mode="replicate")
        thumbnail = F.mse_loss(mean[:, :3], 3 * F.avg_pool3d(padded, (4, 8, 8)))
        loss = (error + 1e-3).log().mean() / 2 + torch.lerp(rate, thumbnail / 2, batch.guide)
        world, textures = (10 * (4 / error).log10()).chunk(2)
        logs = {"world_db": world.mean(), "texture_db": textures.mean(), "kl": divergence.mean()}
        return Losses(loss, logs=logs)

    def _world(self, random: np.random.Generator, frames: int, side: int) -> np.ndarray:
        clip, centres = self.clips[random.integers(len(self.clips))]
        start = random.integers(len(clip) - frames + 1)
        corner = centres[start + frames // 2] - side / 2 + random.normal(0, 6, 2)
        x, y = corner.clip(0, clip.shape[1] - side).astype(int)
        return clip[start : start + frames, y : y + side, x : x + side]


def main(work: Path, /, steps: int = 7000) -> None:
    """Train into WORK/vae. The same command again resumes."""
    objective = Reconstruction(new_vae())
    fit(
        objective,
        optimisers(objective.shared, 2e-3, outer=["quant_conv"]),
        Schedule(steps, batch_size=1, rate=partial(rise_and_fall, steps=steps, rise=100)),
        work / "vae",
        publish=lambda _: write_weights(
            work / "vae/weights.safetensors", unfolded(objective.shared, new_vae())
        ),
    )


if __name__ == "__main__":
    tyro.cli(main)
