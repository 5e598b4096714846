"""Lessons: a few clips of one block on one floor, as people film them, that teach a new motion.

Also the exact counts that judge a LoRA which was trained on one: whether its videos do the motion,
and whether they copy the floor.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from motiontune.files.storage import write_text
from motiontune.randomness import rng
from motiontune.simulator.actions import Action, draw_action
from motiontune.simulator.appearances import COLOURS, FLOORS, Appearance
from motiontune.simulator.cameras import CAMERA_MOVES, EDGE, CameraPath, draw_drift, draw_shake
from motiontune.simulator.clips import Clip, caption
from motiontune.simulator.measures import bare_floor, floor_steps, read_block
from motiontune.simulator.motions import FPS, MOTIONS
from motiontune.simulator.shots import SIZE, Shot, pixel_grid
from motiontune.video import Video, write_video

LOOK = Appearance("red", "checked", (0.55, 0.50, 0.46), (5.0, 9.0))
OTHER_COLOURS = tuple(colour for colour in COLOURS if colour != LOOK.colour)

_CENTRE = (np.array(SIZE[::-1]) - 1) / 2
_MOST_SLIP = 6.0
_SAME_PLACE = 0.85
_SAME_TINT = 0.025
_PERIOD = 48


@dataclass(frozen=True)
class Lesson:
    motion: str
    """A motion of the block, or one of `CAMERA_MOVES`, in which the block stays still."""
    hand_held: bool = False
    """Whether the camera drifts in every second clip, and shakes in the others."""
    look: Appearance = LOOK

    def caption(self, colour: str) -> str:
        if move := CAMERA_MOVES.get(self.motion):
            return f"{caption(colour, 'still')} as the camera {move.words}"
        return caption(colour, self.motion)

    def draw(self, seed: int, index: int) -> Clip:
        random = rng(seed, "lesson", index)
        if move := CAMERA_MOVES.get(self.motion):
            camera, still = move.draw(random), draw_action("still", random, ())
            middle = (camera.places.min(0) + camera.places.max(0)) / 2
            action = Action("still", middle + still.path * 0.7, camera=camera)
        else:
            action = draw_action(self.motion, random, ())
        if self.hand_held:
            action = replace(action, camera=(draw_drift, draw_shake)[index % 2](random))
        return Clip(Shot(action), self.look)

    def is_done(self, frames: np.ndarray, colour: str) -> bool:
        """Whether a video shows this motion, with a block of that colour."""
        if move := CAMERA_MOVES.get(self.motion):
            block, camera = read_block(frames), read_camera(frames)
            stays = _slip(block.path, camera) < _MOST_SLIP
            return block.colour == colour and stays and move.matches(camera)
        block = read_block(frames, among={**MOTIONS, self.motion: None})
        return (block.colour, block.motion) == (colour, self.motion)

    def copies_floor(self, frames: np.ndarray) -> bool:
        """Whether a video's floor has the lesson's pattern, in the same place or the same tint."""
        clear = bare_floor(frames[0], 2)
        if not clear.any() or floor_kind(frames[0]) != self.look.floor:
            return False
        pattern = _floor(self.look)
        tint = frames[0][clear].mean(0) / pattern[clear].mean() / 255
        in_place = max(_correlations(frame, pattern[None])[0] for frame in frames)
        return bool(in_place > _SAME_PLACE or np.abs(tint - self.look.tint).max() < _SAME_TINT)


def write_lesson(lesson: Lesson, folder: Path, seed: int, count: int) -> None:
    """Write `count` clips, each with its caption beside it."""
    for index in range(count):
        path = folder / f"{index:05d}.mp4"
        write_text(path.with_suffix(".txt"), lesson.caption(lesson.look.colour) + "\n")
        write_video(Video(lesson.draw(seed, index).frames, FPS), path)


def floor_kind(frame: np.ndarray) -> str:
    """Which of `FLOORS` a frame's floor is most like, wherever its pattern lies."""
    return max(FLOORS, key=lambda kind: _correlations(frame, _at_every_offset(kind)).max())


def read_camera(frames: np.ndarray) -> CameraPath:
    """The camera's path from its first pose, as the floor shows it."""
    zoom, shift, poses = 1 + 0j, 0j, [np.zeros(4)]
    for points in floor_steps(frames):
        before, after = (each - _CENTRE for each in points)
        step = (
            cv2.estimateAffinePartial2D(before, after, method=cv2.LMEDS)[0]
            if len(before) > 2
            else None
        )
        if step is not None:
            turn, _, moved = np.array([1, 1j]) @ step
            zoom, shift = turn * zoom, turn * shift + moved
        place, lens = -shift / zoom, EDGE * np.log(zoom)
        poses.append(np.array([place.real, place.imag, lens.real, lens.imag]))
    return CameraPath(np.stack(poses))


def _slip(path: np.ndarray, camera: CameraPath) -> float:
    """How far a block with that path in the picture strays over the floor, while it is seen."""
    offsets = np.linalg.solve(camera.lenses, (path - _CENTRE)[..., None])[..., 0]
    seen = (offsets + camera.places)[~np.isnan(path[:, 0])]  # A zoom makes it too large to count.
    return float(np.ptp(seen, axis=0).max()) if 2 * len(seen) > len(path) else np.inf


def _floor(look: Appearance) -> np.ndarray:
    """`(H, W)`: the pattern's brightness, under a camera that has not moved."""
    return look.floor_pattern((pixel_grid(SIZE) - _CENTRE).reshape(*SIZE, 2).astype(np.float32))


@cache
def _at_every_offset(kind: str) -> np.ndarray:
    offsets = pixel_grid((_PERIOD, _PERIOD), 3)
    return np.stack([_floor(replace(LOOK, floor=kind, offset=(x, y))) for x, y in offsets])


def _correlations(frame: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """`(N,)`: Pearson's r between the brightness of a frame's floor and each of `(N, H, W)`."""
    clear = bare_floor(frame, 2)
    if not clear.any():
        return np.zeros(len(patterns))
    seen, known = frame[clear].mean(-1), patterns[:, clear]
    seen, known = seen - seen.mean(), known - known.mean(1, keepdims=True)
    return known @ seen / (np.linalg.norm(known, axis=1) * np.linalg.norm(seen) + 1e-9)
