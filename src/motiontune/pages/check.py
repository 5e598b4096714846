"""The page of `check`: what training will do with each clip, and the tracks that it will learn."""

from collections.abc import Mapping
from pathlib import Path

from motiontune.data.report import Checked
from motiontune.pages.page import write_page
from motiontune.pages.videos import EmbeddedVideo, VideoRow


def write_check_page(checked: Checked, previews: Mapping[int, EmbeddedVideo]) -> None:
    """Write `checked.page`. `previews` are by position in `checked.clips`."""
    rows = []
    for position, video in sorted(previews.items()):
        clip = checked.clips[position]
        rows.append(VideoRow(clip.caption, {clip.name: video}, " ".join(clip.notes)))
    write_page(Path(checked.page), "check", checked=checked, rows=rows)
