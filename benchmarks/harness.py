"""Timing ours and a baseline in turn, and checking that their results agree."""

import argparse
import ctypes
import json
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from threading import Event, Thread
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

Side = Callable[[], Any]
"""Does the work once, and returns its result."""
Options = argparse.Namespace


@dataclass(frozen=True)
class Row:
    case: str
    baseline: str
    setting: str
    rounds: int
    ours_seconds: float
    """The median round."""
    baseline_seconds: float
    ratio: float
    ratio_range: tuple[float, float]
    """The least and the greatest ratio of one round."""
    ours_peak_bytes: int
    """Above what was held before the round, so without the weights."""
    baseline_peak_bytes: int
    difference: float
    """Between the two results, relative to the baseline's norm, in the part where it is largest."""
    agrees: bool
    share_of_matmul_peak: float | None

    def __str__(self) -> str:
        least, most = self.ratio_range
        share = self.share_of_matmul_peak
        return (
            f"{self.case} ({self.setting}), against {self.baseline}\n"
            f"  {self.ours_seconds:.3g} s against {self.baseline_seconds:.3g} s: {self.ratio:.2f}× "
            f"({least:.2f} to {most:.2f} in {self.rounds} rounds)\n"
            f"  peak memory {self.ours_peak_bytes / 2**30:.2f} GiB against "
            f"{self.baseline_peak_bytes / 2**30:.2f} GiB; results differ by {self.difference:.1g}"
            + ("" if share is None else f"; {share:.0%} of the matmul peak")
        )


@contextmanager
def host_memory() -> Iterator[list[int]]:
    """Afterwards, the list holds by how many bytes this process grew at most."""
    if platform.libc_ver()[0] == "glibc":  # Or one side would live in what the other has freed.
        ctypes.CDLL(None).malloc_trim(0)
    process, done, growth = psutil.Process(), Event(), [0]
    before = process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.01):
            growth[0] = max(growth[0], process.memory_info().rss - before)

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield growth
    finally:
        done.set()
        watcher.join()


@dataclass(frozen=True)
class Race:
    """What all cases of one benchmark share."""

    options: Options
    tolerance: float
    memory: Callable = host_memory
    untimed_round: bool = False
    matmul_peak: float | None = None
    """Floating-point operations a second."""
    wait: Callable[[], None] = lambda: None
    """Returns once the device has finished."""
    fetch: Callable[[Any], NDArray[np.floating]] = np.asarray
    """Brings a result from the device, which is not timed."""

    def run(
        self,
        case: str,
        against: str,
        setting: str,
        ours: Side,
        baseline: Side,
        flops: float = 0,
        splits: Sequence[int] = (),
    ) -> Row:
        """`splits` cut a flat result into parts, so that a large one cannot hide a small one."""
        if self.untimed_round:
            ours(), baseline()
        rounds = [(*self._once(ours), *self._once(baseline)) for _ in range(self.options.rounds)]
        results, times, peaks, expected, other_times, other_peaks = zip(*rounds, strict=True)
        parts = (np.split(np.stack(each), splits, axis=-1) for each in (results, expected))
        errors = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(*parts, strict=True)]
        difference = float(np.max(errors))
        ratios = np.divide(other_times, times)
        seconds, other_seconds = statistics.median(times), statistics.median(other_times)
        return Row(
            case=case,
            baseline=against,
            setting=setting,
            rounds=len(rounds),
            ours_seconds=seconds,
            baseline_seconds=other_seconds,
            ratio=other_seconds / seconds,
            ratio_range=(float(ratios.min()), float(ratios.max())),
            ours_peak_bytes=max(peaks),
            baseline_peak_bytes=max(other_peaks),
            difference=difference,
            agrees=difference <= self.tolerance,
            share_of_matmul_peak=self.matmul_peak and flops / seconds / self.matmul_peak,
        )

    def _once(self, side: Side) -> tuple[NDArray[np.floating], float, int]:
        with self.memory() as growth:
            start = clock(self.options)
            result = side()
            self.wait()
            seconds = clock(self.options) - start
        return self.fetch(result), seconds, growth[0]


def clock(options: Options) -> float:
    return time.process_time() if options.cpu_time else time.perf_counter()


def parser(about: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=about)
    found.add_argument("--rounds", type=int, default=3)
    found.add_argument("--json", action="store_true")
    found.add_argument("--tiny", action="store_true", help="only show that it runs and agrees")
    found.add_argument("--cpu-time", action="store_true", help="count CPU time, on a busy machine")
    return found


def main(options: Options, rows: Callable[[Options], Iterable[Row]], warm_up: bool = True) -> None:
    """Print the rows, then fail if any disagrees. A tiny run first pays for lazy imports."""
    if warm_up and not options.tiny:
        list(rows(Options(**vars(options) | {"tiny": True, "rounds": 1})))
    found = list(rows(options))
    document = json.dumps({"rows": [asdict(row) for row in found]}, indent=2)
    print(document if options.json else "\n".join(map(str, found)))
    if differing := [row.case for row in found if not row.agrees]:
        raise SystemExit(f"The results differ in: {', '.join(differing)}.")
