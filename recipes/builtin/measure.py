"""Measure a built-in model on clips, prompts and noise that its training never saw."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import tyro

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import decode, encode
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.simulator.clips import Clip, draw_clip
from motiontune.simulator.measures import does, read_block
from motiontune.simulator.motions import FPS, FRAMES, HELD_OUT, MOTIONS, TRAINED
from motiontune.simulator.shots import SIZE
from motiontune.video import find_videos, read_video

JUDGED = [name for name in TRAINED if MOTIONS[name].shape is not None]


def psnr(pipeline: Pipeline, clips: Sequence[np.ndarray]) -> dict[str, float]:
    """Over round trips through the VAE, in dB: of the pooled error, and of the worst clip."""
    vae = pipeline.load_vae()
    errors = [np.mean((decode(vae, encode(vae, c[None])) - c.astype(float)) ** 2) for c in clips]
    pooled, worst = 10 * np.log10(255**2 / np.array([np.mean(errors), np.max(errors)]))
    return {"clips": len(clips), "psnr": round(pooled, 2), "worst": round(worst, 2)}


def read_footage(path: Path) -> np.ndarray:
    """The start of a video, cropped and resampled to the model's size and frame rate."""
    video = read_video(path, SIZE)
    times = np.arange(0, len(video.frames) - 0.5, video.fps / FPS)[:FRAMES]
    return video.frames[times[: (len(times) - 1) // 4 * 4 + 1].round().astype(int)]


def follow_prompts(
    pipeline: Pipeline, clips: Sequence[Clip], seed: int, sheet: Path | None = None
) -> dict[str, object]:
    """Generate from the captions of true clips, and read the pixels."""
    count = len(clips)
    sampling = pipeline.pretrained.defaults
    negative, *texts = pipeline.encode_texts(
        [sampling.negative_prompt, *(c.caption for c in clips)]
    )
    videos = pipeline.generate(texts, negative, range(seed * count, (seed + 1) * count), sampling)
    if sheet:
        strips = [np.hstack(video[::4]) for video in videos[: min(count, 24) // 2 * 2]]
        picture = np.hstack([np.vstack(strips[::2]), np.vstack(strips[1::2])])
        cv2.imwrite(str(sheet), picture[..., ::-1])
    read = list(zip(clips, map(read_block, videos), strict=True))
    misses = Counter(clip.caption for clip, seen in read if seen.motion != clip.motion)
    return {
        "samples": count,
        "colour": sum(seen.colour == clip.appearance.colour for clip, seen in read),
        "motion": count - misses.total(),
        "solidity": round(np.mean([seen.solidity for _, seen in read]), 3),
        "true_motion": sum(does(clip.frames, clip.motion) for clip in clips),
        "true_solidity": round(np.mean([read_block(clip.frames).solidity for clip in clips]), 3),
        "missed": list(misses),
    }


def main(
    model: str = "builtin",
    footage: Path | None = None,
    samples: int = 128,
    seed: int = 2001,
    sheet: Path | None = None,
) -> None:
    """Print the figures of the README beside this file.

    Args:
        footage: A folder of camera videos, on which to measure the VAE.
        sheet: A PNG file for the first samples.
    """
    pipeline = Pipeline(open_pretrained(model), torch.device("cpu"))
    plain, busy = (
        [draw_clip(seed, index, JUDGED, extras) for index in range(samples)]
        for extras in ((), None)
    )
    figures: dict[str, object] = {
        "vae_world": psnr(pipeline, [draw_clip(seed, index).frames for index in range(samples)]),
        "colour_and_motion": follow_prompts(pipeline, plain, seed, sheet),
        "with_extras": follow_prompts(pipeline, busy, seed + 1),
    }
    if footage:
        figures["vae_footage"] = psnr(pipeline, [read_footage(p) for p in find_videos(footage)])
    for motion in HELD_OUT:
        clips = [draw_clip(seed, index, [motion], ()) for index in range(samples // 4)]
        result = follow_prompts(pipeline, clips, seed)
        figures[motion] = {name: result[name] for name in ("samples", "motion")}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    tyro.cli(main)
