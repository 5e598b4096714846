"""Cutting a clip into windows: which frames, how many, and why none."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from motiontune.data.layouts.entries import Entry
from motiontune.data.resampling import SAME_RATE, resample, sampling_rate
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.geometry import evenly_spaced
from motiontune.progress import counted
from motiontune.video import Scan

MAX_WINDOWS = 32
"""The most windows from one entry, so that a long recording does not outweigh the others."""
_SLOWEST_FPS = 4
_HALF_MILLISECOND = 5e-4  # Containers and manifests both round times.


def frames_of(entry: Entry, scan: Scan, request: WindowRequest) -> tuple[Scan, range]:
    """The scan, and the frames from the entry's start to its end.

    A folder of frames has no rate of its own, so its scan is given the entry's or the model's.
    """
    if entry.path.is_dir():
        fps = entry.fps or request.fps
        scan = replace(scan, fps=fps, times=np.arange(scan.frames) / fps)
    bounds = np.array([entry.start or 0, entry.end or np.inf]) - _HALF_MILLISECOND
    start, end = np.searchsorted(scan.times, bounds).tolist()
    return scan, range(scan.frames)[entry.start_frame or start : entry.end_frame or end]


def choose_frames(
    scan: Scan, span: range, request: WindowRequest
) -> tuple[list[tuple[int, ...]], float]:
    """The frame numbers of each window within `span`, and the rate at which they play.

    Raises:
        InputError: The clip gives no window. The message says what would fit.
    """
    if not span:
        raise InputError(
            f"No frame lies between its start and end: the last is at {scan.times[-1]:.2f} s. "
            "Count both from this file's first frame."
        )
    rate = sampling_rate(scan.fps, request.fps)
    breaks = sorted({int(i) for i in (*scan.cuts, *scan.gaps) if span.start < i < span.stop})
    times = scan.times.tolist()
    runs = [
        run
        for start, stop in pairwise([span.start, *breaks, span.stop])
        for run in resample(times, range(start, stop), rate)
    ]
    _check_fit(scan, span, runs, rate, request)
    lengths = [
        request.frames or request.geometry.floor_frames(min(len(run), request.max_frames))
        for run in runs
    ]
    # A much shorter shot is left out, since the caption probably describes the long one.
    least = max(lengths) / 2
    windows = [
        window
        for run, length in zip(runs, lengths, strict=True)
        if len(run) >= length > least
        for window in _spread(run, length, round(request.geometry.floor_frames(len(run)) / length))
    ]
    kept = evenly_spaced(len(windows), min(len(windows), MAX_WINDOWS))
    fps = request.fps if rate > request.fps * (1 - SAME_RATE) else rate
    return [windows[index] for index in kept], fps


def _spread(run: list[int], length: int, count: int) -> list[tuple[int, ...]]:
    """Windows from end to end of `run`, or a single one from its middle."""
    spare = len(run) - length
    starts = [spare * k // (count - 1) for k in range(count)] if count > 1 else [spare // 2]
    return [tuple(run[start : start + length]) for start in starts]


def _check_fit(
    scan: Scan, span: range, runs: list[list[int]], rate: float, request: WindowRequest
) -> None:
    shortest = request.geometry.time_stride + 1
    needed = request.frames or min(shortest, request.max_frames)
    slowest = min(_SLOWEST_FPS, request.fps / 2)
    has = f"it has {counted(len(span), 'frame')} at {scan.fps:.5g} fps"
    if needed > 1 and rate < slowest:
        raise InputError(
            f"Too slow to show motion: {has}, and {slowest:g} fps are needed. "
            "Use a recording with a higher frame rate."
        )
    longest = max(map(len, runs))
    if longest >= needed:
        return
    if rate != scan.fps:
        has += f", which leave {sum(map(len, runs))} at {rate:.5g} fps"
    if len(runs) > 1:
        has += f", of which at most {longest} follow each other without a cut or a gap"
    fit = request.geometry.floor_frames(longest)
    remedy = f"Use --frames {fit}, or a longer clip." if fit >= shortest else "Use a longer clip."
    raise InputError(f"Too short: {has}, and {needed} are needed. {remedy}")
