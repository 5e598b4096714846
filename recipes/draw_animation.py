"""Draw the animation in the README from a demo's folder: two of its samples, and its edit."""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from motiontune.simulator.lessons import Lesson
from motiontune.simulator.motions import FPS, FRAMES
from motiontune.video import Video
from motiontune.workflows.demo import MOTION
from motiontune.workflows.demo.page import edit_row, side_by_side, trials

_SIDE, _GAP, _TOP, _BOTTOM = 112, 8, 30, 26
_PAUSE = 6
_SAMPLE = 3
"""In the first two, the base model draws the clips' floor by chance, which would hide copying."""


def main(demo: Path, /, out: Path = Path("docs/demo.webp")) -> None:
    lesson, edit = Lesson(MOTION), edit_row()
    models = trials(demo, lesson)
    *_, new = side_by_side({name: own.new_motion(_SAMPLE) for name, own in models.items()}, _SAMPLE)
    *_, old = side_by_side({name: own.old_motions() for name, own in models.items()}, _SAMPLE)
    clips = {f"clip {n + 1}": Video(lesson.draw(0, n).frames, FPS) for n in range(3)}
    edits = {label: edit.videos[label] for label in ("source", "frozen model", "edit")}
    rows = [
        {f"Train on six clips: “{lesson.caption('red')}”": clips, f"“{new.prompt}”": new.videos},
        {edit.prompt.replace(": ", ": “") + "”": edits, f"“{old.prompt}”": old.videos},
    ]
    pictures = [
        Image.fromarray(
            np.vstack([np.hstack([_panel(*each, frame) for each in row.items()]) for row in rows])
        )
        for frame in [*range(FRAMES), *[FRAMES - 1] * _PAUSE]
    ]
    pictures[0].save(out, save_all=True, append_images=pictures[1:], duration=1000 // FPS, loop=0)


def _panel(title: str, videos: dict[str, Video], frame: int) -> Image.Image:
    size = len(videos) * (_SIDE + _GAP) + 3 * _GAP, _TOP + _SIDE + _BOTTOM
    panel, font = Image.new("RGB", size, "white"), ImageFont.truetype(findfont("DejaVu Sans"), 13)
    pen = ImageDraw.Draw(panel)
    pen.text((2 * _GAP, _GAP), title, "black", font)
    for place, (label, video) in enumerate(videos.items()):
        left = 2 * _GAP + place * (_SIDE + _GAP)
        panel.paste(Image.fromarray(video.frames[frame]).resize((_SIDE, _SIDE)), (left, _TOP))
        pen.text((left + _SIDE / 2, _TOP + _SIDE + 4), label, "dimgrey", font, anchor="ma")
    return panel


if __name__ == "__main__":
    tyro.cli(main)
