"""Tracking a data set without a model: which windows have valid tracks, and videos to look at."""

from collections.abc import Sequence

from motiontune.data.clips import Clip
from motiontune.data.windows import Window, map_windows
from motiontune.files.cache import Cache
from motiontune.geometry import Geometry, evenly_spaced
from motiontune.pages.videos import EmbeddedVideo, embed, for_display
from motiontune.perception.trails import draw_tracks
from motiontune.progress import bar
from motiontune.tracks.labels import structure_fault, track_labeller
from motiontune.video import Video
from motiontune.video.display import Pixels

MAX_PREVIEWS = 48
_PREVIEW_SIDE = 480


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

    windows = dict.fromkeys(window for clip in clips for window in clip.windows)
    for window in windows:
        if labels := labeller.cached(cache, window):
            faults[window] = structure_fault(labels)

    def survey(window: Window, pixels: Pixels) -> None:
        if window not in faults:
            faults[window] = structure_fault(labeller.fetch(cache, window, pixels))
        if window in shown.values():
            previews[window] = _preview(Video(pixels, window.fps), tracker)

    wanted = [window for window in windows if window not in faults or window in shown.values()]
    with bar("Tracking clips", len(wanted)) as progress:
        for _ in map_windows(survey, wanted):
            progress.advance()
    return faults, {position: previews[window] for position, window in shown.items()}


def _to_preview(clips: Sequence[Clip]) -> list[int]:
    usable = [position for position, clip in enumerate(clips) if clip.usable]
    return [usable[pick] for pick in evenly_spaced(len(usable), min(len(usable), MAX_PREVIEWS))]


def _preview(video: Video, tracker: str) -> EmbeddedVideo:
    """Trails are drawn after shrinking, so that they stay sharp."""
    if max(video.frames.shape[1:3]) > _PREVIEW_SIDE:
        video = for_display(video, _PREVIEW_SIDE)
    return embed(draw_tracks(video, tracker))
