"""Sharing out the work of filling the cache."""

from collections.abc import Sequence
from typing import TypeVar
from uuid import uuid4

import numpy as np

from motiontune.files.cache import Cache
from motiontune.training import workers

T = TypeVar("T")


def cache_shard(items: Sequence[T], cache: Cache) -> Sequence[T]:
    """This worker's part, among the workers that use the same cache.

    Machines may each have a cache of their own, which must be whole. So each worker leaves a mark,
    and looks for the others'.
    """
    if workers.count() == 1:
        return items
    own, mark = workers.rank(), uuid4().bytes
    cache.put("workers", {"rank": own}, {"mark": np.frombuffer(mark, np.uint8)})
    sharing = [
        rank
        for rank, theirs in enumerate(workers.gather(mark, "encoding the clips"))
        if rank == own or _mark(cache, rank) == theirs
    ]
    return items[sharing.index(own) :: len(sharing)]


def _mark(cache: Cache, rank: int) -> bytes | None:
    entry = cache.get("workers", {"rank": rank})
    return entry["mark"].tobytes() if entry else None
