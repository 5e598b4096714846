"""Videos inside a page, in rows that play in step."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from markupsafe import Markup

from motiontune.video import Video
from motiontune.video.display import Pixels
from motiontune.video.read import play_frames, read_form
from motiontune.video.write import encode_frames

LONGEST_SIDE = 640
"""Larger videos are shrunk to this many pixels for a page. Their files stay as they are."""
LONGEST_SECONDS = 30
"""A page shows this much of a file."""

_SMALL_SIDE = 128


@dataclass(frozen=True)
class EmbeddedVideo:
    source: str
    width: int
    height: int


@dataclass(frozen=True)
class VideoRow:
    """Videos of one prompt, by label, such as "base" and "tuned". Templates need them embedded."""

    prompt: str
    videos: Mapping[str, Video | EmbeddedVideo]
    note: str = ""


_embedded: WeakKeyDictionary[Video, EmbeddedVideo] = WeakKeyDictionary()


def embed_row(row: VideoRow) -> VideoRow:
    videos = {label: embed(v) if isinstance(v, Video) else v for label, v in row.videos.items()}
    return VideoRow(row.prompt, videos, row.note)


def embed(video: Video) -> EmbeddedVideo:
    """`video` as H.264. It is encoded only once, since a run's page is written many times."""
    if video not in _embedded:
        _embedded[video] = _embed(iter(video.frames), video.fps)
    return _embedded[video]


def embed_file(path: Path) -> EmbeddedVideo:
    """The start of a file of any size or length, as H.264 without the file's metadata."""
    form = read_form(path, LONGEST_SECONDS)
    return _embed(play_frames(path, range(form.frames)), form.fps)


def _embed(frames: Iterator[Pixels], fps: float) -> EmbeddedVideo:
    shown = (frame_for_display(frame, LONGEST_SIDE) for frame in frames)
    first = next(shown)
    content = base64.b64encode(encode_frames(chain([first], shown), fps)).decode()
    source = Markup(f"data:video/mp4;base64,{content}")
    return EmbeddedVideo(source, first.shape[1], first.shape[0])


def for_display(video: Video, longest_side: int) -> Video:
    frames = [frame_for_display(frame, longest_side) for frame in video.frames]
    return Video(np.stack(frames), video.fps)


def frame_for_display(frame: Pixels, longest_side: int) -> Pixels:
    height, width, _ = frame.shape
    side = max(height, width)
    if side < _SMALL_SIDE:
        # H.264 keeps colour at half size, which would smear the few pixels of a tiny video.
        return frame.repeat(2, axis=0).repeat(2, axis=1)
    if side <= longest_side:
        return frame
    size = [max(1, round(length * longest_side / side)) for length in (width, height)]
    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
