"""Step 2: render the transformer's training clips, and store their latents and captions.

Clips come in groups on one floor: two actions, each in the same two colours. Any two clips of a
group are then an exact edit pair.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import tyro
from diffusers import AutoencoderKLWan
from parts import new_vae
from torch import Tensor
from whole_clips import encode

from motiontune.backbone.wan.autoencoder import to_signal
from motiontune.files.weights import read_weights, write_weights
from motiontune.progress import bar
from motiontune.randomness import rng
from motiontune.simulator.actions import draw_action
from motiontune.simulator.appearances import COLOURS, draw_appearance
from motiontune.simulator.clips import Clip
from motiontune.simulator.motions import STRAIGHT, TRAINED
from motiontune.simulator.shots import Shot

SEED = 1002
PUSHED_EVERY = 6
"""In one group of this many, both actions are plain pushes, as in `motiontune world --pairs`."""


def draw_group(index: int) -> list[Clip]:
    """Action by action, then colour by colour."""
    random = rng(SEED, "group", index)
    pushed = index % PUSHED_EVERY == 0
    motions = random.choice(STRAIGHT if pushed else (*TRAINED, "wander", "wander"), 2).tolist()
    shots = [Shot(draw_action(name, random, ["pusher"] if pushed else None)) for name in motions]
    look = draw_appearance(random)
    colours = random.choice(list(COLOURS), 2, replace=False).tolist()
    return [Clip(shot, replace(look, colour=colour)) for shot in shots for colour in colours]


def channel_scales(vae: AutoencoderKLWan, centred: Tensor) -> Tensor:
    """`latents_std`, `(C,)`: each channel's posterior width, times one factor for unit variance.

    The posterior is narrow where the picture is sensitive, so distances between latents then
    follow distances between pictures. With unit variance in every channel, fine detail would
    outweigh the block's place and colour, and motion would be learnt far more slowly.
    """
    frames = np.stack([draw_group(index)[0].frames for index in range(16)])
    log_variance = encode(vae, to_signal(frames))[1]
    widths = (-log_variance).exp().mean((0, 2, 3, 4)).rsqrt()
    return widths * (centred / widths[:, None, None, None]).std()


@torch.no_grad()
def main(work: Path, /, groups: int = 3300) -> None:
    """Write WORK/world.safetensors: latents `(G, 2, 2, C, F, H, W)` and paths `(G, 2, T, 2)`."""
    vae = new_vae()
    vae.load_state_dict(read_weights(work / "vae/weights.safetensors"))
    encoded, paths, captions, colours = [], [], [], []
    with bar("Encoding", groups) as progress, torch.autocast("cpu", torch.bfloat16):
        for index in range(groups):
            clips = draw_group(index)
            encoded.append(encode(vae, to_signal(np.stack([clip.frames for clip in clips])))[0])
            paths.append([clip.shot.centres() for clip in clips[::2]])
            captions += [clip.caption for clip in clips]
            colours += [clip.appearance.colour for clip in clips[:2]]
            progress.advance()
    latents = torch.stack(encoded).unflatten(1, (2, 2))
    mean = latents.mean((0, 1, 2, 4, 5, 6))
    latents -= mean[:, None, None, None]
    std = channel_scales(vae, latents)
    write_weights(
        work / "world.safetensors",
        {
            "latents": (latents / std[:, None, None, None]).half(),
            "mean": mean,
            "std": std,
            "paths": torch.tensor(np.array(paths)).float(),
        },
        {"captions": json.dumps(captions), "colours": json.dumps(colours)},
    )


if __name__ == "__main__":
    tyro.cli(main)
