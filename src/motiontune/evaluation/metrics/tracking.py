"""How well the corners of the first frame can be followed, by each tracker."""

from functools import partial
from pathlib import Path

import numpy as np

from motiontune.evaluation.metrics.interface import (
    AnyReader,
    Better,
    FrameReader,
    Meter,
    Pairing,
    Reader,
    Resources,
    VideoMetric,
)
from motiontune.files.cache import Arrays
from motiontune.perception.corners import find_corners
from motiontune.perception.stepwise import METHODS, Follower
from motiontune.perception.trackers import TRACKERS, load_tracker, tracker_key
from motiontune.perception.tracks import Tracks
from motiontune.video import Video
from motiontune.video.display import Pixels

VERSION = 2
RETURN_RADIUS = 0.25
"""A round trip counts as a return when it ends within this share of the tracker's tolerance."""
MOST_FRAMES = 20_000
"""Two trackers' tracks and their summaries take up to 600 MB at this length."""
MOST_PIXELS = 10**10
"""The limit for all frames of one video, at which both trackers take 20 CPU-minutes."""


def summarise(tracks: Tracks) -> Arrays:
    """Cycle error, cycle delta, survival and travel; NaN with no point or no second frame.

    The first two are over the round trips of points that were still valid when the trip began.
    The trip that loses a point counts too, as an error of the tolerance: were it left out, a
    video could improve its score by being too broken to follow. A point that leaves the picture
    makes no round trip. Travel is the mean of ‖p_t − p_0‖ over the valid points of later frames.
    """
    trips = tracks.valid[:-1] & tracks.in_picture[1:]
    errors = np.minimum(tracks.cycle_error[trips], tracks.tolerance, dtype=np.float64)
    # Frame by frame, since the temporary arrays of a long video would be large.
    distances = (
        np.linalg.norm((now - tracks.positions[0])[valid].astype(np.float64), axis=-1)
        for now, valid in zip(tracks.positions[1:], tracks.valid[1:], strict=True)
    )
    samples = {
        "cycle_error": errors,
        "cycle_delta": errors < RETURN_RADIUS * tracks.tolerance,
        "survival": tracks.valid[-1] if trips.size else np.empty(0),
        "travel": np.concatenate([np.empty(0), *distances]),
    }
    return {name: np.array(x.mean() if x.size else np.nan) for name, x in samples.items()}


class _Tracking(Meter):
    def __init__(self, method: str) -> None:
        self._method = method
        self._follower: Follower | None = None

    def add(self, frame: Pixels) -> None:
        if self._follower is None:
            self._follower = Follower(self._method, frame, find_corners(frame))
        else:
            self._follower.add(frame)

    def result(self) -> Arrays:
        assert self._follower  # A video has at least one frame.
        return summarise(self._follower.tracks())


def _reader(tracker: str, resources: Resources) -> AnyReader:
    follow = load_tracker(tracker, resources.weights, resources.device)
    key = {"version": VERSION, **tracker_key(tracker, resources.weights)}
    if tracker in METHODS:
        return FrameReader(
            key, lambda _: _Tracking(tracker), most_frames=MOST_FRAMES, most_pixels=MOST_PIXELS
        )

    def read(video: Video, _: Path) -> Arrays:
        return summarise(follow(video.frames, find_corners(video.frames[0])))

    return Reader(key, read)


def _metrics(tracker: str) -> list[VideoMetric]:
    reader = partial(_reader, tracker)

    def metric(
        quantity: str, better: Better | None, about: str, pairing: Pairing = "difference"
    ) -> VideoMetric:
        return VideoMetric(
            name=f"{tracker}_{quantity}",
            about=f"{about}, by {TRACKERS[tracker]}.",
            family=tracker,
            reader=reader,
            value=lambda reading: reading[quantity].item(),
            better=better,
            pairing=pairing,
        )

    return [
        metric("cycle_error", "lower", "Pixels by which a point tracked forward and back misses"),
        metric("cycle_delta", "higher", "Share of points tracked forward and back that return"),
        metric("survival", "higher", "Share of points still followed at the last frame"),
        metric("travel", None, "Pixels that followed points are from their start", "log_ratio"),
    ]


METRICS = [metric for tracker in TRACKERS for metric in _metrics(tracker)]
