"""Videos inside a page, in rows that play in step."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from markupsafe import Markup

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
    source: Markup
    width: int
    height: int


@dataclass(frozen=True)
class EmbeddedRow:
    """What the macro `video_row` of `parts.html` takes."""

    prompt: str
    videos: Mapping[str, EmbeddedVideo]
    note: str = ""


def embed_row(row: VideoRow) -> EmbeddedRow:
    return EmbeddedRow(row.prompt, {label: embed(v) for label, v in row.videos.items()}, row.note)


def embed(video: Video, longest_side: int = LONGEST_SIDE) -> EmbeddedVideo:
    """`video` as H.264, with no metadata of the file that it came from."""
    height, width = video.frames.shape[1:3]
    side = max(height, width)
    if side > longest_side:
        width, height = (max(2, round(n * longest_side / side / 2) * 2) for n in (width, height))
        video = resized(video, width, height)
    elif side < _SMALL_SIDE:
        # H.264 keeps colour at half size, which would smear a miniature's few pixels.
        width, height = 2 * width, 2 * height
        video = resized(video, width, height)
    return EmbeddedVideo(data_uri(encode_mp4(video), "video/mp4"), width, height)


def resized(video: Video, width: int, height: int) -> Video:
    """Pixels are averaged when shrinking, and repeated when enlarging by a whole factor."""
    frames = [cv2.resize(f, (width, height), interpolation=cv2.INTER_AREA) for f in video.frames]
    return Video(np.stack(frames), video.fps)
