"""Deinterlacing, by FFmpeg's `bwdif`. Each frame gives one frame, at the same time."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby

import av
import av.filter

from motiontune.video.decode import DamagedVideo, Picture
from motiontune.video.display import filter_chain, source_of

_BWDIF = "bwdif", "mode=send_frame:deint=interlaced"


def progressive(pictures: Iterator[Picture]) -> Iterator[tuple[Picture, av.VideoFrame]]:
    """Each picture, with its frame deinterlaced if the file marks it as interlaced."""
    # A stream may change its format midway, and a filter takes only one.
    for source, run in groupby(pictures, lambda picture: source_of(picture.frame)):
        yield from _of_one_format(run, source)


def _of_one_format(
    pictures: Iterator[Picture], source: str
) -> Iterator[tuple[Picture, av.VideoFrame]]:
    """The filter needs neighbouring frames, so it gets all frames from the first interlaced one."""
    for picture in pictures:
        if picture.frame.interlaced_frame:
            graph = filter_chain([("buffer", source), _BWDIF])
            yield from _filtered(chain([picture], pictures), graph)
        else:
            yield picture, picture.frame


def _filtered(
    pictures: Iterator[Picture], graph: av.filter.Graph
) -> Iterator[tuple[Picture, av.VideoFrame]]:
    """The filter looks one frame ahead, so it gives the last frame only once it is told to end."""
    waiting: deque[Picture] = deque()

    def push(frame: av.VideoFrame | None) -> Iterator[tuple[Picture, av.VideoFrame]]:
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                filtered = graph.vpull()
                yield waiting.popleft(), filtered

    try:
        for picture in pictures:
            waiting.append(picture)
            yield from push(picture.frame)
    except DamagedVideo:
        yield from push(None)
        raise
    yield from push(None)
