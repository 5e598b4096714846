"""Working on several files at once. Decoding and tracking both release Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from threading import Event
from typing import TypeVar

import cv2

from motiontune.progress import bar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
"""Each 4K decoder holds some hundreds of megabytes."""


def thread_count() -> int:
    """OpenCV's count of cores, unlike Python's, heeds a container's limits."""
    return min(MAX_THREADS, cv2.getNumberOfCPUs())


def map_threads(
    work: Callable[[Item, Event], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """`work` on each item, in order, under a progress bar.

    Its second argument is set after Ctrl-C or another item's error, so that it can give up early.
    """
    stop = Event()
    pool = ThreadPoolExecutor(thread_count())
    try:
        jobs = [pool.submit(work, item, stop) for item in items]
        with bar(description, len(jobs)) as progress:
            for job in as_completed(jobs):
                job.result()
                progress.advance()
        return [job.result() for job in jobs]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`map`, in threads, at most `2 · threads` items ahead of a slow consumer.

    The second half keeps the threads busy while one slow item holds up the results behind it.
    """
    running: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) == 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
