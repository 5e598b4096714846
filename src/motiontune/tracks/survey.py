"""Tracking a data set without a model: the gate's verdict on each window, and videos to look at."""

from collections import defaultdict
from collections.abc import Sequence
from threading import Event

import numpy as np

from motiontune.cache import Cache
from motiontune.data.clips import Clip
from motiontune.data.threads import map_threads
from motiontune.data.windows import Window, read_windows
from motiontune.evaluation.pages.videos import EmbeddedVideo, embed, for_display
from motiontune.geometry import Geometry
from motiontune.perception.trails import draw_tracks
from motiontune.tracks.labels import structure_fault, track_labeller
from motiontune.video import Video

MAX_PREVIEWS = 48
_PREVIEW_SIDE = 480
_PIXEL_BUDGET = 2**30
"""Bytes for the windows that all threads hold. Each holds up to three."""


def survey_tracks(
    clips: Sequence[Clip], geometry: Geometry, tracker: str, cache: Cache
) -> tuple[dict[Window, str | None], dict[int, EmbeddedVideo]]:
    """Each window's fault, if it has one, and previews by position in `clips`.

    The labels go into the cache, where training finds them.
    """
    labeller = track_labeller(geometry, tracker)
    shown = {position: clips[position].windows[0] for position in _to_preview(clips)}
    faults: dict[Window, str | None] = {}
    previews: dict[Window, EmbeddedVideo] = {}

    def survey_file(windows: list[Window], stop: Event) -> None:
        for window in windows:
            if labels := labeller.cached(cache, window):
                faults[window] = structure_fault(labels)
        wanted = [window for window in windows if window not in faults or window in shown.values()]
        for window, pixels in read_windows(wanted):
            if stop.is_set():
                return
            if window not in faults:
                faults[window] = structure_fault(labeller.fetch(cache, window, pixels))
            if window in shown.values():
                previews[window] = _preview(Video(pixels, window.fps), tracker)

    by_file, largest = defaultdict(list), 1
    for window in (window for clip in clips for window in clip.windows):
        by_file[window.digest].append(window)
        largest = max(largest, window.frames * window.size[0] * window.size[1] * 3)
    threads = max(_PIXEL_BUDGET // (3 * largest), 1)
    map_threads(survey_file, list(by_file.values()), "Tracking clips", threads)
    return faults, {position: previews[window] for position, window in shown.items()}


def _to_preview(clips: Sequence[Clip]) -> list[int]:
    usable = [position for position, clip in enumerate(clips) if clip.usable]
    picks = np.linspace(0, len(usable) - 1, min(len(usable), MAX_PREVIEWS))
    return [usable[round(pick)] for pick in picks]


def _preview(video: Video, tracker: str) -> EmbeddedVideo:
    """Trails are drawn after shrinking, so that they stay sharp."""
    if max(video.frames.shape[1:3]) > _PREVIEW_SIDE:
        video = for_display(video, _PREVIEW_SIDE)
    return embed(draw_tracks(video, tracker))
