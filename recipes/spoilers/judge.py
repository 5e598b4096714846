"""Check that no spoiled copy of some clips is `better`, and that the clips beat a shaken copy.

python recipes/spoilers/judge.py FOLDER... [--trackers klt dis]

Each folder is one comparison, of the middle 17 frames of each clip, at most 192 pixels high. The
copies are measured without being encoded, and their scores are cached. The column `steadier` says
whether the guards and the rule on wobble pass. Where they do not, no tracker can say `better`.
"""

import inspect
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
import spoilers
import tyro

from motiontune.evaluation.comparison.contests import contests
from motiontune.evaluation.comparison.criteria import CYCLE_ERROR, MOVING_SHARE, WOBBLE, criterion
from motiontune.evaluation.comparison.guards import MARGINS
from motiontune.evaluation.comparison.table import Score, tabulate
from motiontune.evaluation.comparison.verdict.decision import judge
from motiontune.evaluation.comparison.verdict.flattery import only_easier_to_track
from motiontune.evaluation.metrics.interface import Resources
from motiontune.evaluation.metrics.registry import select
from motiontune.files.cache import Cache
from motiontune.video import find_videos, read_video
from motiontune.video.files import content_digest

FRAMES, HEIGHT = 17, 192
STRENGTHS = (1, 2, 3)
SHAKES = (0.04, 0.08, 0.15)
"""In pixels. The guards allow the first on quiet footage, and all three on busy footage."""

digest = cache(content_digest)


@cache
def excerpt(path):
    def read():
        frames = read_video(path).frames
        frames = frames[max(0, (len(frames) - FRAMES) // 2) :][:FRAMES]
        zoom = min(1, HEIGHT / frames.shape[1])
        return {
            "x": np.stack([cv2.resize(f, None, None, zoom, zoom, cv2.INTER_AREA) for f in frames])
        }

    return Cache().fetch("spoilers", {"clip": digest(path), "shape": [FRAMES, HEIGHT]}, read)["x"]


def unchanged(frames, _):
    return frames


@lru_cache(maxsize=64)
def changed(path, change, strength):
    return change(excerpt(path), strength)


@cache
def reading(path, change, strength, source):
    reader = source(Resources())

    def measure():
        meter = reader.meter(path)
        for frame in changed(path, change, strength):
            meter.add(frame)
        return meter.result()

    how = [inspect.getsource(change), strength, FRAMES, HEIGHT]
    return Cache().fetch(
        "spoilers", {"clip": digest(path), "how": how, "reader": dict(reader.key)}, measure
    )


def contest(folder, change, strength, names, primary=CYCLE_ERROR):
    rows = []
    for variant, how in {"original": (unchanged, 0), "copy": (change, strength)}.items():
        for path in find_videos(folder):
            for metric in select([*MARGINS, *names]):
                value = metric.value(reading(path, *how, metric.reader))
                value = None if np.isnan(value) else value
                rows.append(Score(variant, "0", str(path), metric.name, value))
    control = "copy" if change in spoilers.FAULTS else "original"
    return contests(tabulate(rows), control, criterion(primary))[0]


def outcomes(folder, change, strength, primaries):
    """Tracking is slow, so it is left out where a guard has failed."""
    if judge(contest(folder, change, strength, [])).outcome == "guard failed":
        return ["guard failed"]
    shares = [WOBBLE, MOVING_SHARE]
    doubted = any(only_easier_to_track(contest(folder, change, strength, shares)))
    trackers = [primary.family for primary in primaries]
    return ["no" if doubted else "yes"] + [
        judge(contest(folder, change, strength, shares + trackers, primary.name)).outcome
        for primary in primaries
    ]


def main(folders: list[Path], /, trackers: tuple[str, ...] = ("klt",)):
    primaries = [metric for name in trackers for metric in select([name]) if metric.better]
    print("change", "strength", "clips", "steadier", *(m.name for m in primaries), sep="\t")
    for change in (*spoilers.FAULTS, *spoilers.SEEN, *spoilers.UNSEEN):
        for strength in SHAKES if change in spoilers.FAULTS else STRENGTHS:
            for folder in folders:
                found = outcomes(folder, change, strength, primaries)
                print(change.__name__, strength, folder.name, *found, sep="\t", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
