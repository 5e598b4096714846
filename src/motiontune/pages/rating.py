"""The folder that a rater gets. Nothing in it says which model made which video."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from motiontune.evaluation.ratings import RatingKey, VideoPairs
from motiontune.files.storage import write_bytes
from motiontune.pages.page import write_page
from motiontune.pages.videos import EmbeddedVideo, VideoRow, frame_for_display
from motiontune.progress import bar
from motiontune.video.display import Pixels
from motiontune.video.read import play_frames, read_form
from motiontune.video.write import encode_frames

_LONGEST_SIDE = 960
_BLOCK = 16
"""H.264's block size. Both videos start at a multiple of it, so they are compressed alike."""
_GAP_GREY = 128
_SCREEN_FPS = 60


def write_rating_package(page: Path, key: RatingKey, pairs: VideoPairs) -> None:
    """Write `page` and, beside it, the videos. The page comes last, so it marks a whole package."""
    rows = {}
    with bar("Blinding", len(key.trials)) as progress:
        for name, trial in key.trials.items():
            control, contender = pairs[trial.seed, trial.prompt]
            order = (contender, control) if trial.contender == "left" else (control, contender)
            paths = [Path(video.path) for video in order]
            both = write_side_by_side(paths, page.parent, f"videos/{name}.mp4")
            rows[name] = VideoRow(control.caption, {"left and right": both})
            progress.advance()
    write_page(page, "rating", media="'self' file:", key=key, pairs=rows)


def write_side_by_side(paths: Sequence[Path], folder: Path, name: str) -> EmbeddedVideo:
    """Write both videos in one file, so that no file's size gives a model away."""
    fps, (left, right) = _in_step(paths)
    frames = map(_beside, left, right)
    first = next(frames)
    write_bytes(folder / name, encode_frames(chain([first], frames), fps))
    height, width, _ = first.shape
    return EmbeddedVideo(name, width, height)


def _in_step(paths: Sequence[Path]) -> tuple[float, list[Iterator[Pixels]]]:
    """A common rate, and each video's frames at that rate, at the smallest size and length.

    If the rates differ, both videos play at 60 fps, so that neither judders more than the other.
    """
    forms = [read_form(path) for path in paths]
    size, rates = min(form.size for form in forms), {form.fps for form in forms}
    fps = rates.pop() if len(rates) == 1 else _SCREEN_FPS
    count = max(1, round(fps * min(form.frames / form.fps for form in forms)))
    videos = []
    for path, form in zip(paths, forms, strict=True):
        due = ((np.arange(count) + 0.5) * form.fps / fps).astype(int).clip(max=form.frames - 1)
        videos.append(play_frames(path, due.tolist(), size))
    return fps, videos


def _beside(left: Pixels, right: Pixels) -> Pixels:
    left, right = (frame_for_display(frame, _LONGEST_SIDE) for frame in (left, right))
    height, width, _ = left.shape
    gap = np.full((height, _BLOCK + -width % _BLOCK, 3), _GAP_GREY, np.uint8)
    return np.concatenate([left, gap, right], axis=1)
