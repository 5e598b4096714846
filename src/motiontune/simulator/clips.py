"""Captioned clips and edit pairs of the world, each a function of a seed and an index."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from motiontune.files.storage import write_bytes, write_text
from motiontune.geometry import Size
from motiontune.randomness import rng
from motiontune.simulator.actions import EXTRAS, draw_action
from motiontune.simulator.appearances import COLOURS, Appearance, draw_appearance
from motiontune.simulator.motions import ALL_MOTIONS, FPS, MOTIONS, STRAIGHT, TRAINED
from motiontune.simulator.shots import SIZE, Shot, pixel_grid
from motiontune.video import Video, write_video

TRACKS_ACROSS = 16
"""How many tracks start along the picture's shorter side."""


@dataclass(frozen=True)
class Clip:
    """Its `shot` has the masks and the exact tracks."""

    shot: Shot
    appearance: Appearance

    @cached_property
    def frames(self) -> np.ndarray:
        """uint8 RGB `(T, H, W, 3)`."""
        return self.shot.render(self.appearance)

    @property
    def motion(self) -> str:
        return self.shot.action.motion

    @property
    def caption(self) -> str:
        return caption(self.appearance.colour, self.motion, self.shot.action.extras)


@dataclass(frozen=True)
class Pair:
    """An edit. The target has the source's appearance and the demonstration's whole action."""

    source: Clip
    demo: Clip
    target: Clip

    @property
    def instruction(self) -> str:
        return instruction(self.target.motion)


def caption(colour: str, motion: str, extras: Collection[str] = ()) -> str:
    """Such as "a red block slides left under a bar"."""
    ending = "".join(words for name, words in EXTRAS.items() if name in extras)
    return f"a {colour} block {ALL_MOTIONS[motion].words.format(s='s')}{ending}"


def instruction(motion: str | None = None, colour: str | None = None) -> str:
    """Such as "make the block slide left", or "make the block red and stay still"."""
    changes = [change for change in (colour, motion and MOTIONS[motion].words) if change]
    return f"make the block {' and '.join(changes).format(s='')}" if changes else ""


def prompts(motion: str) -> list[str]:
    """A motion's caption in each colour."""
    return [caption(colour, motion) for colour in COLOURS]


def draw_clip(
    seed: int,
    index: int,
    motions: Sequence[str] = TRAINED,
    extras: Collection[str] | None = None,
    size: Size = SIZE,
) -> Clip:
    """Clip `index` of a world that takes `motions` in turn. `extras=()` leaves the block alone."""
    action = draw_action(motions[index % len(motions)], rng(seed, "action", index), extras)
    return Clip(Shot(action, size), draw_appearance(rng(seed, "appearance", index)))


def draw_pair(seed: int, index: int, motions: Sequence[str] = STRAIGHT, size: Size = SIZE) -> Pair:
    """Pair `index`, whose target takes `motions` in turn, and whose source does something else.

    A straight motion replaces another, and both have a pusher; otherwise neither has.
    """
    random = rng(seed, "pair", index)
    wanted = motions[index % len(motions)]
    extras = ("pusher",) if wanted in STRAIGHT else ()
    before = str(random.choice([name for name in STRAIGHT if name != wanted]))
    old, new = (Shot(draw_action(name, random, extras), size) for name in (before, wanted))
    subject = draw_appearance(random)
    other = str(random.choice([name for name in COLOURS if name != subject.colour]))
    return Pair(Clip(old, subject), Clip(new, draw_appearance(random, other)), Clip(new, subject))


def write_clip(path: Path, clip: Clip) -> None:
    """Write the video, and beside it the caption as .txt and the exact tracks as .npz."""
    shot = clip.shot
    tracks, visible = shot.tracks(pixel_grid(shot.size, min(shot.size) // TRACKS_ACROSS))
    truth = io.BytesIO()
    np.savez_compressed(truth, tracks=tracks, visible=visible, block=shot.mask())
    write_bytes(path.with_suffix(".npz"), truth.getvalue())
    write_text(path.with_suffix(".txt"), clip.caption + "\n")
    write_video(Video(clip.frames, FPS), path)
