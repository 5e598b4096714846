"""Working on several files at once. Decoding and tracking both release Python's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event
from typing import TypeVar

from motiontune.progress import bar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
"""Each 4K decoder holds some hundreds of megabytes."""


def map_threads(
    work: Callable[[Item, Event], Result],
    items: Sequence[Item],
    description: str,
    threads: int = MAX_THREADS,
) -> list[Result]:
    """`work` on each item, in order, under a progress bar.

    Its second argument is set after Ctrl-C or another item's error, so that it can give up early.
    """
    stop = Event()
    pool = ThreadPoolExecutor(min(threads, MAX_THREADS, os.cpu_count() or 1))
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
