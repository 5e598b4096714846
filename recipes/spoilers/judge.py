"""Check that no spoiled copy of some clips is `better`, and that the clips beat a shaken copy.

python recipes/spoilers/judge.py FOLDER... [--trackers klt dis] [--pan]

Each folder is one comparison, of the middle 17 frames of each clip, at most 192 pixels high. The
copies are measured without being encoded, and their scores are cached. `--pan` first makes the
camera turn in every clip. An outcome is `guard failed`, `no gain` if no tracking metric's interval
shows one, `doubted`, or `better` if any tracking metric says so.
"""

import inspect
from functools import cache, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
import spoilers
import tyro

from motiontune.evaluation.comparison.contests import contests
from motiontune.evaluation.comparison.criteria import CYCLE_ERROR, SWERVE, TRAVEL, WOBBLE, criterion
from motiontune.evaluation.comparison.guards import MARGINS
from motiontune.evaluation.comparison.table import Score, tabulate
from motiontune.evaluation.comparison.verdict.decision import judge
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
def changed(path, pan, change, strength):
    return change(spoilers.panned(excerpt(path)) if pan else excerpt(path), strength)


@cache
def reading(path, pan, change, strength, source):
    reader = source(Resources())

    def measure():
        meter = reader.meter(path)
        for frame in changed(path, pan, change, strength):
            meter.add(frame)
        return meter.result()

    how = [inspect.getsource(change), strength, FRAMES, HEIGHT, *(["panned"] if pan else [])]
    return Cache().fetch(
        "spoilers", {"clip": digest(path), "how": how, "reader": dict(reader.key)}, measure
    )


def contest(folder, pan, change, strength, names, primary=CYCLE_ERROR):
    rows = []
    for variant, how in {"original": (unchanged, 0), "copy": (change, strength)}.items():
        for path in find_videos(folder):
            for metric in select([*MARGINS, *names]):
                value = metric.value(reading(path, pan, *how, metric.reader))
                value = None if np.isnan(value) else value
                rows.append(Score(variant, "0", str(path), metric.name, value))
    control = "copy" if change in spoilers.FAULTS else "original"
    return contests(tabulate(rows), control, criterion(primary))[0]


def outcome(folder, pan, change, strength, trackers):
    """Measuring is slow, so it stops as soon as the result is known."""
    measured = partial(contest, folder, pan, change, strength)
    if judge(measured([])).outcome == "guard failed":
        return "guard failed"
    primaries = [metric.name for metric in select(trackers) if metric.better]
    if not any(c.direction(c.deciding) > 0 for c in (measured(trackers, p) for p in primaries)):
        return "no gain"
    names = [*trackers, TRAVEL, WOBBLE, SWERVE]
    wins = any(judge(measured(names, primary)).outcome == "better" for primary in primaries)
    return "better" if wins else "doubted"


def main(folders: list[Path], /, trackers: tuple[str, ...] = ("klt",), pan: bool = False):
    print("change", "strength", "clips", "outcome", sep="\t")
    for change in (*spoilers.FAULTS, *spoilers.SPOILERS):
        for strength in SHAKES if change in spoilers.FAULTS else STRENGTHS:
            for folder in folders:
                found = outcome(folder, pan, change, strength, trackers)
                print(change.__name__, strength, folder.name, found, sep="\t", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
