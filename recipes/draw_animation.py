"""Draw the animation in the README from the demo: its first sample, and its edit."""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

import motiontune
from motiontune.simulator.clips import prompts
from motiontune.simulator.motions import FPS
from motiontune.video import Video
from motiontune.workflows.demo import MOTION, edit_row

_SIDE, _GAP, _TOP, _BOTTOM = 128, 8, 30, 26
_PAUSE = 6


def main(demo: Path, /, out: Path = Path("docs/demo.webp")) -> None:
    prompt, edit = prompts(MOTION)[0], edit_row()
    taught = {
        "before": motiontune.generate(prompt, model="builtin", seed=1000),
        "after": motiontune.generate(prompt, demo / "run", seed=1000),
    }
    groups = {
        "train: “slides right and comes back”": taught,
        edit.prompt.replace("An edit: ", "edit: “") + "”": edit.videos,
    }
    count = len(taught["after"].frames)
    pictures = [
        Image.fromarray(np.hstack([_panel(*group, min(t, count - 1)) for group in groups.items()]))
        for t in range(count + _PAUSE)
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
