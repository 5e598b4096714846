"""Count how often clips get the right camera decision, and measure what steadying leaves.

python recipes/motion/camera.py --out CLIPS [--footage FOLDER]

It films lessons in the simulated world. Every MP4 file in the footage must have a fixed camera and
a subject that moves: known camera moves are added to it. Clips are kept in --out for the next call.
"""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import tyro
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from motiontune.data.camera.steadying import steadied
from motiontune.data.camera.warping import steady
from motiontune.data.clips import Clip
from motiontune.data.windows import Window
from motiontune.files.cache import Cache
from motiontune.perception.camera.poses import Poses, transform
from motiontune.perception.camera.reading import read_camera
from motiontune.randomness import rng
from motiontune.simulator.actions import Action, draw_action
from motiontune.simulator.appearances import draw_appearance
from motiontune.simulator.cameras import CAMERA_MOVES, CameraPath, draw_shake
from motiontune.simulator.lessons import Lesson
from motiontune.simulator.motions import FPS, STRAIGHT
from motiontune.simulator.shots import SIZE, Shot, pixel_grid
from motiontune.video import Video, read_frames, scan_video, write_video

ACTS = ("bounce", "zigzag", "circle", "out-and-back")
MOVES = ("pan-right", "zoom-in")
LESSONS = {
    "fixed": "fixed",
    "drift or shake": "steadied",
    "pans anywhere, block acts": "steadied",
    "camera lesson": "kept",
    "camera lesson, shaken": "kept",
    "camera lesson, block acts": "kept",
    "small shared move, block acts": "kept",
}
"""Each kind of lesson, and the right decision."""
ADDED = {
    "as filmed": ("fixed", 0, (0, 0, 0, 0)),
    "shake": ("steadied", 0.006, (0, 0, 0, 0)),
    "drift": ("steadied", 0.002, (0.04, 0.03, 0.02, 0.01)),
    "pan": ("kept", 0.002, (0, 0.17, 0, 0)),
    "zoom": ("kept", 0.002, (0, 0, 0, 0.3)),
    "roll": ("kept", 0.002, (0, 0, 0.3, 0)),
}
"""The right decision, the shake, and the whole tilt, pan, roll (in radians) and log zoom."""
FOOTAGE_FRAMES = 33
VIEW = 0.78
"""The share of the footage's width that the moving camera sees, which leaves it room to move."""


@dataclass(frozen=True)
class Case:
    clip: Clip
    poses: Poses
    """The truth."""


def as_clip(path: Path, poses: Poses) -> Case:
    scan, name = scan_video(path), f"{path.parent.name}/{path.name}"
    window = Window(path, str(path), tuple(range(scan.frames)), scan.size, scan.fps)
    return Case(Clip(path, name, "", "", digest=str(path), windows=(window,)), poses)


def lesson_action(kind: str, seed: int, index: int) -> Action:
    random, act, move = rng(seed, kind, index), ACTS[seed % len(ACTS)], MOVES[seed % len(MOVES)]
    if kind in ("fixed", "drift or shake"):
        return Lesson(act, hand_held=kind != "fixed").draw(seed, index).shot.action
    if kind.startswith("pans anywhere"):
        return draw_action(STRAIGHT[seed % len(STRAIGHT)], random, ("pan",))
    acts = kind.endswith("acts")
    action = draw_action(act, random, ()) if acts else Lesson(move).draw(seed, index).shot.action
    poses = CAMERA_MOVES[move].draw(random).poses * (0.45 if kind.startswith("small") else 1)
    if kind.endswith("shaken"):
        poses += draw_shake(random).poses
    return replace(action, camera=CameraPath(poses))


def lesson_case(kind: str, seed: int, index: int, out: Path) -> Case:
    """One clip of a lesson. Each seed has its own floor."""
    path = out / kind / f"{seed}-{index}.mp4"
    if not path.exists():
        shot, grid = Shot(lesson_action(kind, seed, index)), pixel_grid(SIZE, 8)
        floor = shot.tracks(grid[shot.mask("floor")[0, 4::8, 4::8].ravel()])[0]
        path.parent.mkdir(parents=True, exist_ok=True)
        poses = [cv2.findHomography(floor[0], points, cv2.LMEDS)[0] for points in floor]
        np.save(path.with_suffix(".npy"), poses)
        write_video(Video(shot.render(draw_appearance(rng(seed, "look", 0))), FPS), path)
    return as_clip(path, np.load(path.with_suffix(".npy")))


def added_views(kind: str, name: str, frames: int, size: np.ndarray, seen: np.ndarray) -> Poses:
    """From the footage's pixels to those of a camera that turns, and sees `seen` of its `size`."""
    _, shake, move = ADDED[kind]
    random = rng(0, f"{kind} {name}", 0)
    jolts = gaussian_filter1d(random.normal(0, 2 * shake, (frames, 4)), 1, axis=0) * [1, 1, 1, 0]
    path = np.linspace(-0.5, 0.5, frames)[:, None] * move * random.choice([-1, 1], 4) + jolts
    zooms = np.exp(path[:, 3] - path[:, 3].min()) * (1.15 if kind == "roll" else 1)

    def lens(picture: np.ndarray, zoom: float) -> np.ndarray:
        focal, (x, y) = zoom * size.max() * 0.8, (picture - 1) / 2
        return np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])

    turns = Rotation.from_rotvec(path[:, :3]).as_matrix()
    return np.stack([lens(seen, zoom) for zoom in zooms]) @ turns @ np.linalg.inv(lens(size, 1))


def footage_case(kind: str, source: Path, out: Path) -> Case:
    path = out / kind / f"{source.parent.name}-{source.name}"
    if not path.exists():
        scan = scan_video(source)
        stride = max(1, scan.frames // FOOTAGE_FRAMES)
        frames = read_frames(source, range(scan.frames)[::stride][:FOOTAGE_FRAMES])
        size = np.array(scan.size[::-1])
        seen = size if kind == "as filmed" else (size * VIEW).astype(int) // 16 * 16
        views = added_views(kind, source.name, len(frames), size, seen)
        filmed = [
            cv2.warpPerspective(frame, view, seen, borderMode=cv2.BORDER_REFLECT)
            for frame, view in zip(frames, views, strict=True)
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".npy"), views @ np.linalg.inv(views[0]))
        write_video(Video(np.stack(filmed), scan.fps / stride), path)
    return as_clip(path, np.load(path.with_suffix(".npy")))


def decide(cases: list[Case], cache: Cache) -> Iterator[tuple[str, Window]]:
    clips, notes = steadied([case.clip for case in cases], cache)
    for window in (clip.middle_window for clip in clips):
        if window.camera:
            yield ("steadied" if window.is_steadied else "kept"), window
        elif len(cases) == 1:
            yield ("lost" if notes else "fixed"), window
        else:
            yield "left alone", window


def motion_left(truth: Poses, found: Poses, size: tuple[int, int]) -> float:
    """The root-mean-square pixels by which the background strays, once `found` is undone."""
    places = transform(np.linalg.inv(found) @ truth, pixel_grid(size, min(size) // 8) @ [1, 1j])
    return float(np.sqrt(np.mean(np.abs(places - places.mean(0)) ** 2)))


def report(kind: str, right: str, sets: list[list[Case]], cache: Cache) -> None:
    """Decide for each clip alone, and then within its set."""
    cases = [case for each in sets for case in each]
    alone = [next(decide([case], cache)) for case in cases]
    line = f"{kind:>30}, {right:>8}: alone {dict(Counter(verdict for verdict, _ in alone))}"
    if len(sets) < len(cases):
        together = Counter(verdict for each in sets for verdict, _ in decide(each, cache))
        line += f", in sets {dict(together)}"
    errors = [
        [motion_left(case.poses, poses, window.size) for poses in (np.eye(3), window.camera.poses)]
        for case, (_, window) in zip(cases, alone, strict=True)
        if window.camera
    ]
    if errors:
        (before, after), worst = np.median(errors, 0), np.max(errors, 0)[1]
        line += f"; {before:.2f} px of motion, {after:.2f} unexplained (worst {worst:.2f})"
    print(line, flush=True)


def report_time(source: Path) -> None:
    """The CPU time for one window of 121 frames of 480×832."""
    scan, size = scan_video(source), np.array([832, 480])
    frames = read_frames(source, range(min(scan.frames, 121)), (528, 912))
    views = added_views("drift", "", 121, np.array([912, 528]), size)
    filmed = np.stack(
        [cv2.warpPerspective(frames[t * len(frames) // 121], views[t], size) for t in range(121)]
    )
    start = time.process_time()
    reading = read_camera(filmed)
    followed = time.process_time()
    if reading:
        steady(filmed, reading.poses)
    print(f"Following: {followed - start:.2f} s. Steadying: {time.process_time() - followed:.2f} s")


def main(out: Path, footage: Path | None = None, seeds: int = 4, every: int = 1) -> None:
    """Report on `seeds` sets of six clips for each lesson, and on one in `every` of the footage."""
    cv2.setNumThreads(1)
    cache = Cache(out / "cache")
    for kind, right in LESSONS.items() if seeds else ():
        sets = [[lesson_case(kind, seed, n, out) for n in range(6)] for seed in range(seeds)]
        report(kind, right, sets, cache)
    if sources := sorted(footage.rglob("*.mp4"))[::every] if footage else []:
        for kind, (right, *_) in ADDED.items():
            report(kind, right, [[footage_case(kind, source, out)] for source in sources], cache)
        report_time(sources[0])


if __name__ == "__main__":
    tyro.cli(main)
