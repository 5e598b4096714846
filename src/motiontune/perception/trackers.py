"""Trackers by name. Whichever scores videos can also label them for training."""

from functools import cache, partial
from pathlib import Path

from motiontune.perception import cotracker, stepwise
from motiontune.perception.tracks import Tracker
from motiontune.settings import choose

TRACKERS = {"klt": "Lucas–Kanade", "dis": "DIS flow", "cotracker3": "CoTracker3"}

TRACKING_VERSION = 1
"""Increase this when corners or tracks change, so that cached labels and scores are made again."""


@cache
def load_tracker(name: str, weights: Path | None = None, device: str | None = None) -> Tracker:
    if choose("tracker", name, TRACKERS) == "cotracker3":
        return cotracker.CoTracker3(weights, device)
    return partial(stepwise.follow, name)


def tracker_key(name: str, weights: Path | None = None) -> dict[str, object]:
    """All that shapes a tracker's output, for a cache key."""
    key: dict[str, object] = {"tracker": name, "tracking": TRACKING_VERSION}
    if choose("tracker", name, TRACKERS) == "cotracker3":
        key |= {"code": cotracker.CODE, "weights": cotracker.WEIGHTS.fingerprint(weights)}
    return key
