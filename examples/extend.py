"""Add an auxiliary signal and a metric to motiontune, without changing it.

python examples/extend.py OUT
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import motiontune
from motiontune.evaluation.metrics import registry
from motiontune.evaluation.metrics.interface import pixel_metric
from motiontune.tracks import signals


def saturation(frames, grid):
    """How colourful each token is. A depth or pose model would be called here."""
    count, rows, columns = grid
    chroma = np.ptp(frames[::4][:count], axis=-1).astype(np.float32) / 64
    small = [cv2.resize(frame, (columns, rows), interpolation=cv2.INTER_AREA) for frame in chroma]
    return np.stack(small)[..., None]


def flicker(video):
    return video.frames.mean(axis=(1, 2, 3)).std()


signals.register(signals.Signal("saturation", channels=1, label=saturation))
registry.register(
    pixel_metric("flicker", flicker, about="Spread of the frames' brightness.", better="lower")
)


def main(out, steps=100):
    clips, run = out / "clips", out / "run"
    motiontune.world(out=clips, clips=16)
    motiontune.train(clips, out=run, model="builtin", signal="saturation", steps=steps, previews=0)
    motiontune.generate("a red block slides left", run, out=out / "video.mp4")
    return motiontune.score(out / "video.mp4", metrics=["flicker", "motion"])


if __name__ == "__main__":
    print(main(Path(sys.argv[1])))
