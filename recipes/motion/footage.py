"""Train on real clips of one room, and measure copying by `compare` and by DINOv2.

python recipes/motion/footage.py CLIPS --out WORK

It downloads DINOv2. WORK/report/report.html has the videos.
"""

from pathlib import Path

import numpy as np
import tyro

import motiontune
from motiontune.perception.encoders import Dinov2
from motiontune.video import find_videos
from motiontune.video.read import read_frames, read_thinned

SHAPE = {"frames": 17, "size": "64x64"}
PRESETS = ("flow", "motion")


def main(clips: Path, /, out: Path) -> None:
    """Print each model's copying, and its videos' mean cosine with their nearest clips."""
    for preset in PRESETS:
        motiontune.train(clips, out=out / preset, preset=preset, buckets=False, steps=300, **SHAPE)
    results = motiontune.compare("base", *(out / name for name in PRESETS), out=out / "report")
    encoder = Dinov2()

    def features(videos: list[np.ndarray]) -> np.ndarray:
        return np.stack([each.mean(0) for each in encoder(list(map(encoder.crop, videos)))])

    room = features([read_frames(path, [0, 8, 16], (64, 64)) for path in find_videos(clips)])
    for name in ("base", *PRESETS):
        paths = find_videos(out / "report/videos" / name)
        made = features([read_thinned(path, 3).frames for path in paths])
        copying = (
            "" if name == "base" else f", copying {results.side_effects[name]['copying'].value:.2f}"
        )
        print(f"{name}: DINOv2 {(made @ room.T).max(1).mean():.2f}{copying}")


if __name__ == "__main__":
    tyro.cli(main)
