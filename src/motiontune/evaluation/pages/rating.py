"""The package in which a rater chooses between two videos. It is never told which is which."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motiontune.evaluation.pages.page import write_page
from motiontune.evaluation.pages.videos import EmbeddedRow, EmbeddedVideo, for_display
from motiontune.storage import write_bytes
from motiontune.video import Video, encode_mp4, read_image, read_video

LONGEST_SIDE = 960
_BLOCK = 16
"""H.264 codes squares of this side. Both videos start on one, so both are coded alike."""
_GAP_GREY = 128
_SCREEN_FPS = 60


@dataclass(frozen=True)
class BlindPair:
    name: str
    """Opaque."""
    caption: str
    left: Path
    right: Path


def write_rating_package(
    page: Path, package: str, question: str, pairs: Iterable[BlindPair]
) -> None:
    """Write `page` and, beside it, the videos. The page comes last, so it marks a whole package."""
    rows = {pair.name: _disguise(pair, page.parent) for pair in pairs}
    write_page(page, "rating", media="'self' file:", package=package, question=question, pairs=rows)


def _disguise(pair: BlindPair, folder: Path) -> EmbeddedRow:
    """Write both videos side by side in one file, so that no file's size or form tells on one."""
    height, width = min(read_image(path).shape[:2] for path in (pair.left, pair.right))
    shown = [
        for_display(read_video(path, (height, width)), LONGEST_SIDE)
        for path in (pair.left, pair.right)
    ]
    left, right = _in_step(shown)
    count, height, width, _ = left.frames.shape
    gap = np.full((count, height, _BLOCK + -width % _BLOCK, 3), _GAP_GREY, np.uint8)
    frames, name = (
        np.concatenate([left.frames, gap, right.frames], axis=2),
        f"videos/{pair.name}.mp4",
    )
    write_bytes(folder / name, encode_mp4(Video(frames, left.fps)))
    return EmbeddedRow(
        pair.caption, {"left and right": EmbeddedVideo(name, frames.shape[2], height)}
    )


def _in_step(videos: Sequence[Video]) -> Iterator[Video]:
    """As long as the shortest. Unequal rates become a screen's, so neither gains a judder."""
    rates = {video.fps for video in videos}
    fps = rates.pop() if len(rates) == 1 else _SCREEN_FPS
    count = max(1, round(fps * min(len(video.frames) / video.fps for video in videos)))
    for video in videos:
        due = ((np.arange(count) + 0.5) * video.fps / fps).astype(int)
        yield Video(video.frames.take(due, axis=0, mode="clip"), fps)
