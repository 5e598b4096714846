"""The part of a file that a manifest's row names."""

from dataclasses import replace

import numpy as np

from motiontune.data.layouts.entries import Entry
from motiontune.data.windows import WindowRequest
from motiontune.video import Scan

_HALF_MILLISECOND = 5e-4  # Containers and manifests both round times.


def frames_of(entry: Entry, scan: Scan, request: WindowRequest) -> tuple[Scan, range]:
    """The scan, with times for a folder of frames, and the frames from the entry's start to end."""
    if entry.path.is_dir():
        fps = entry.fps or request.fps
        scan = replace(scan, fps=fps, times=np.arange(scan.frames) / fps)
    bounds = np.array([entry.start or 0, entry.end or np.inf]) - _HALF_MILLISECOND
    start, end = np.searchsorted(scan.times, bounds).tolist()
    return scan, range(scan.frames)[entry.start_frame or start : entry.end_frame or end]
