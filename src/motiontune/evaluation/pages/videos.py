"""Videos inside a page, in rows that play in step."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from motiontune.evaluation.pages.page import data_uri
from motiontune.video import Video, encode_mp4

LONGEST_SIDE = 640
"""Larger videos are shrunk to this many pixels for a page. Their files stay as they are."""

_SMALL_SIDE = 128


@dataclass(frozen=True)
class VideoRow:
    """Videos of one prompt, by label, such as "base" and "tuned"."""

    prompt: str
    videos: Mapping[str, Video]
    note: str = ""


@dataclass(frozen=True)
class EmbeddedVideo:
    source: str
    width: int
    height: int


@dataclass(frozen=True)
class EmbeddedRow:
    """What the macro `video_row` of `parts.html` takes."""

    prompt: str
    videos: Mapping[str, EmbeddedVideo]
    note: str = ""


_embedded: WeakKeyDictionary[Video, EmbeddedVideo] = WeakKeyDictionary()


def embed_row(row: VideoRow) -> EmbeddedRow:
    """A run's page is written many times, so a video is encoded once for as long as it lives."""
    for video in row.videos.values():
        if video not in _embedded:
            _embedded[video] = embed(video)
    return EmbeddedRow(row.prompt, {k: _embedded[v] for k, v in row.videos.items()}, row.note)


def embed(video: Video) -> EmbeddedVideo:
    """`video` as H.264, with no metadata of the file that it came from."""
    video = for_display(video, LONGEST_SIDE)
    _, height, width, _ = video.frames.shape
    return EmbeddedVideo(data_uri(encode_mp4(video), "video/mp4"), width, height)


def for_display(video: Video, longest_side: int) -> Video:
    _, height, width, _ = video.frames.shape
    side = max(height, width)
    if side < _SMALL_SIDE:
        # H.264 keeps colour at half size, which would smear a miniature's few pixels.
        return Video(video.frames.repeat(2, axis=1).repeat(2, axis=2), video.fps)
    if side <= longest_side:
        return video
    size = [max(1, round(length * longest_side / side)) for length in (width, height)]
    frames = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in video.frames]
    return Video(np.stack(frames), video.fps)
