"""The study's clips and prompts: scenes of the world in which the camera pans.

Only there does the built-in model fall far short of what its VAE allows. Each scene is trained in
four of the six colours. The fifth is kept for the screens and the replication, and the sixth for
the confirmation, so that no prompt is a training caption.

    python recipes/study/scenes.py    # writes recipes/study/clips
"""

from pathlib import Path

from motiontune.files.storage import write_text
from motiontune.randomness import rng
from motiontune.simulator.actions import draw_action
from motiontune.simulator.appearances import COLOURS, draw_appearance
from motiontune.simulator.clips import Clip, caption
from motiontune.simulator.motions import FPS, TRAINED
from motiontune.simulator.shots import Shot
from motiontune.video import Video, write_video

SCENES = [
    *((motion, ("pan",)) for motion in TRAINED if motion not in ("still", "wander")),
    *((motion, ("bar", "pan")) for motion in ("right", "down", "left", "up")),
]
TURNS = {"training": (0, 1, 3, 4), "screening": (2,), "confirmation": (5,)}
"""Scene i takes the colours at i plus these."""

_SEED = 70


def scene(part: str, index: int) -> tuple[str, str, tuple[str, ...]]:
    """The colour, the motion and the extras of a part's clip or prompt."""
    lap, place = divmod(index, len(SCENES))
    turn = TURNS[part][lap % len(TURNS[part])]
    return list(COLOURS)[(place + turn) % len(COLOURS)], *SCENES[place]


def prompts(part: str, count: int) -> list[str]:
    return [caption(*scene(part, index)) for index in range(count)]


def draw(part: str, index: int) -> Clip:
    colour, motion, extras = scene(part, index)
    random = rng(_SEED, part, index)
    return Clip(Shot(draw_action(motion, random, extras)), draw_appearance(random, colour))


def write_clips(part: str, count: int, folder: Path) -> None:
    for index in range(count):
        clip = draw(part, index)
        write_text(folder / f"{index:05d}.txt", clip.caption + "\n")
        write_video(Video(clip.frames, FPS), folder / f"{index:05d}.mp4")


if __name__ == "__main__":
    clips = Path(__file__).with_name("clips")
    write_clips("training", 384, clips / "training")
    write_clips("confirmation", 48, clips / "reference")
