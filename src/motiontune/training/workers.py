"""The processes that `torchrun` starts for one run. Every function also works without it.

Small values travel over gloo even between GPUs, since it notices a dead worker at once, while NCCL
waits for its timeout. Every step exchanges such values before it sends its gradient over NCCL.
"""

import atexit
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar, cast
from uuid import uuid4

import numpy as np
import torch
from torch import distributed

from motiontune.devices import pick_device
from motiontune.errors import InputError
from motiontune.files.cache import Cache

T = TypeVar("T")

START_SECONDS = 120
CHECK_SECONDS = 10
_PATIENCE = timedelta(hours=6)
"""How long to wait for a live worker, which may be encoding clips or sampling previews."""


def count() -> int:
    return distributed.get_world_size() if _joined() else 1


def rank() -> int:
    return distributed.get_rank() if _joined() else 0


def on_host() -> int:
    """How many workers share this machine's main memory."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def is_first() -> bool:
    """The first worker alone evaluates, and writes to the run's folder."""
    return rank() == 0


def join(device: torch.device) -> torch.device:
    """Meet the other workers, if `torchrun` started any. Returns this worker's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return device
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    if _joined():
        return device
    with _stage("starting"):
        limit = timedelta(seconds=START_SECONDS)
        store, own, size = next(distributed.rendezvous("env://", timeout=limit))
        store = distributed.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
        store.set(f"arrived {own}", "")
        store.wait([f"arrived {other}" for other in range(size)], limit)
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(
            backend, store=store, rank=own, world_size=size, timeout=_PATIENCE
        )
    atexit.register(distributed.destroy_process_group)
    return device


def gather(value: T, stage: str) -> list[T]:
    """Every worker's `value`, by rank. It waits for them all. An error names the `stage`."""
    if count() == 1:
        return [value]
    values: list[T | None] = [None] * count()
    with _stage(stage):
        distributed.all_gather_object(values, value)
    return cast(list[T], values)


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: count()]


def cache_shard(items: Sequence[T], cache: Cache) -> Sequence[T]:
    """This worker's part of the items to cache, shared among the workers that use that cache.

    Machines may each have their own cache, which then needs every item. To learn who shares its
    cache, each worker writes a random mark in it and looks for the others' marks.
    """
    if count() == 1:
        return items
    own, mark = rank(), uuid4().bytes
    cache.put("workers", {"rank": own}, {"mark": np.frombuffer(mark, np.uint8)})
    sharing = [
        other
        for other, theirs in enumerate(gather(mark, "encoding the clips"))
        if other == own or _mark(cache, other) == theirs
    ]
    return items[sharing.index(own) :: len(sharing)]


@contextmanager
def apart(stage: str) -> Iterator[Callable[[], None]]:
    """For long work that each worker does alone. It ends when all of them have finished.

    It yields a function to call between pieces of the work, which raises if a worker has died.
    """
    checked = time.monotonic()

    def check() -> None:
        nonlocal checked
        if time.monotonic() - checked >= CHECK_SECONDS:
            gather(True, stage)
            checked = time.monotonic()

    yield check
    while any(gather(False, stage)):
        pass


def add_up(tensor: torch.Tensor, stage: str) -> None:
    """Replace `tensor` by its sum over the workers."""
    if count() > 1:
        with _stage(stage):
            distributed.all_reduce(tensor)


def _mark(cache: Cache, worker: int) -> bytes | None:
    entry = cache.get("workers", {"rank": worker})
    return entry["mark"].tobytes() if entry else None


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


@contextmanager
def _stage(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Another worker failed, or did not answer, while {name}. See its messages, then run "
            f"the same command to resume. ({cause})"
        ) from error
