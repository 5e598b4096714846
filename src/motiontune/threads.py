"""Working on several files at once. Decoding and tracking both release Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from threading import Event
from typing import TypeVar

import cv2

from motiontune.errors import Stopped
from motiontune.progress import stop_requested

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
"""More would use too much memory: each 4K decoder holds some hundreds of megabytes."""
_CHECK_SECONDS = 0.2


def thread_count() -> int:
    """OpenCV's count of cores, unlike Python's, heeds a container's limits."""
    return min(MAX_THREADS, cv2.getNumberOfCPUs())


def map_threads(
    work: Callable[[Item, Event], Result], items: Iterable[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """The result of `work(item, stop)` for each item, in order, at most `ahead` items in advance.

    `stop` is set after Ctrl-C, `Reporter.stop` or an error, and when the caller closes this
    generator, so that long work can give up early.
    """
    running: deque[Future[Result]] = deque()
    stop, pool = Event(), ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(copy_context().run, work, item, stop))
            if len(running) == ahead:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _result(job: Future[Result]) -> Result:
    while not wait([job], timeout=_CHECK_SECONDS).done:
        if stop_requested():
            raise Stopped
    return job.result()
