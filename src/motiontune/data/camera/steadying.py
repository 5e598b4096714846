"""Deciding for each clip whether its camera is fixed, hand-held or moving on purpose."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np

from motiontune.data.camera.moves import Move
from motiontune.data.camera.paths import CameraMode, MovingCamera
from motiontune.data.clips import Clip
from motiontune.data.labellers import Labeller
from motiontune.data.windows import Window, map_windows
from motiontune.files.cache import Arrays, Cache
from motiontune.files.tables import abridged
from motiontune.perception.camera.reading import CAMERA_VERSION, CameraReading, read_camera
from motiontune.perception.trackers import tracker_key
from motiontune.progress import bar, counted
from motiontune.video.display import Pixels

_Moves: TypeAlias = Mapping[Window, Move]

_AGREEING = 2 / 3
"""The share of the other clips that must repeat a move, for that to show that it is meant."""
_MOST_PEERS = 32
_MOST_NAMED = 3


def steadied(
    clips: Sequence[Clip], cache: Cache, mode: CameraMode = "auto"
) -> tuple[list[Clip], list[str]]:
    """The clips in the same order, with a `Window.camera` wherever it moves, and notes.

    Give all of a run's clips at once, since a move that they share is kept. A window is left as it
    is if its camera is fixed or cannot be followed.
    """
    videos = [window for clip in clips for window in clip.windows if window.frames > 1]
    readings = _read_cameras(videos, cache)
    followed = {window: Move(found, window.size) for window, found in readings.items() if found}
    moves = {window: move for window, move in followed.items() if not move.is_fixed}
    decided = []
    for clip in clips:
        keep = _moves_on_purpose(clip, clips, moves) if mode == "auto" else mode == "keep"
        windows = (_with_camera(window, moves.get(window), keep) for window in clip.windows)
        decided.append(replace(clip, windows=tuple(windows)))
    lost = readings.keys() - followed.keys()
    return decided, list(_notes(decided, [c for c in clips if lost.intersection(c.windows)]))


def _moves_on_purpose(clip: Clip, clips: Sequence[Clip], moves: _Moves) -> bool:
    """Whether it does in at least half of the clip's windows in which it moves."""

    def is_meant(move: Move) -> bool:
        return move.is_smooth and (
            not move.reading.subject_acts
            or move.is_beyond_drift
            or move.is_named_in(clip.caption)
            or _is_shared(move, _peers(clip, clips), moves)
        )

    verdicts = [is_meant(moves[window]) for window in clip.windows if window in moves]
    return 2 * sum(verdicts) >= len(verdicts)


def _peers(clip: Clip, clips: Sequence[Clip]) -> list[Clip]:
    """Other videos of its domain. A copy of the clip would agree with it for no reason."""
    peers = (
        other
        for other in clips
        if other.domain == clip.domain
        and (other.take or other.digest) != (clip.take or clip.digest)
        and other.is_video
    )
    return list(islice(peers, _MOST_PEERS))


def _is_shared(move: Move, peers: Sequence[Clip], moves: _Moves) -> bool:
    agreeing = sum(any(w in moves and move.is_like(moves[w]) for w in p.windows) for p in peers)
    return agreeing >= max(1, _AGREEING * len(peers))


def _with_camera(window: Window, move: Move | None, keep: bool) -> Window:
    if move is None:
        return window
    camera = MovingCamera(window.indices, move.reading.poses.tobytes(), steadied=not keep)
    return replace(window, camera=camera)


def _read_cameras(windows: Iterable[Window], cache: Cache) -> dict[Window, CameraReading | None]:
    labeller = Labeller("cameras", {"camera": CAMERA_VERSION, **tracker_key("klt")}, _label)
    entries = {window: labeller.cached(cache, window) for window in dict.fromkeys(windows)}
    missing = [window for window, entry in entries.items() if entry is None]
    with bar("Following the camera", len(missing)) as progress:
        for window, entry in map_windows(lambda w, x: (w, labeller.fetch(cache, w, x)), missing):
            entries[window] = entry
            progress.advance()
    return {
        window: CameraReading(entry["poses"], bool(entry["subject_acts"])) if entry else None
        for window, entry in entries.items()
    }


def _label(frames: Pixels) -> Arrays:
    """No arrays, if the camera cannot be followed."""
    found = read_camera(frames)
    return {"poses": found.poses, "subject_acts": np.array(found.subject_acts)} if found else {}


def _notes(clips: Sequence[Clip], lost: Sequence[Clip]) -> Iterator[str]:
    if shaky := [clip for clip in clips if any(window.is_steadied for window in clip.windows)]:
        yield (
            f"Steadied {_named(shaky)}, so the camera's drift and shake are not learned. "
            "To learn them, use --camera keep."
        )
    if kept := [clip for clip in clips if any(window.camera_moves for window in clip.windows)]:
        yield (
            f"Kept the camera's move in {_named(kept)}, so it is learned. So is the look of all "
            "that it passes over. To remove the move, use --camera steady."
        )
    if lost:
        yield (
            f"Could not follow the camera in {_named(lost)}: too little background stays in view. "
            "Those frames are used as filmed."
        )


def _named(clips: Sequence[Clip]) -> str:
    names = abridged([clip.name for clip in clips], _MOST_NAMED)
    return f"{counted(len(clips), 'clip')} ({', '.join(names)})"
