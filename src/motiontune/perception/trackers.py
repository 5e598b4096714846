"""Trackers by name. Whichever scores videos can also label them for training."""

from motiontune.perception.stepwise import dis, klt
from motiontune.perception.tracks import Tracker
from motiontune.settings import choose

TRACKERS = ("klt", "dis")

TRACKING_VERSION = 1
"""Raise it when corners or tracks change, so that cached labels and scores are made again."""


def load_tracker(name: str) -> Tracker:
    return {"klt": klt, "dis": dis}[choose("tracker", name, TRACKERS)]


def tracker_key(name: str) -> dict[str, object]:
    """All that shapes a tracker's output, for a cache key."""
    return {"tracker": choose("tracker", name, TRACKERS), "tracking": TRACKING_VERSION}
