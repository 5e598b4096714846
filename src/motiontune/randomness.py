"""Randomness by purpose.

Every draw comes from `(seed, purpose, index)`, never from a running state. Presets therefore see
the same clips and noise, a resumed run continues exactly, and batching changes nothing.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def rng(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose, such as "noise", and one sample."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    )


def in_epochs(seed: int, purpose: str, number: int, count: int) -> int:
    """Which of `count` things sample `number` takes. Each epoch takes them all, in a new order."""
    epoch, place = divmod(number, count)
    return int(_shuffled(seed, purpose, epoch, count)[place])


@lru_cache(maxsize=256)
def _shuffled(seed: int, purpose: str, epoch: int, count: int) -> NDArray[np.int64]:
    return rng(seed, purpose, epoch).permutation(count)


def initial_weight(seed: int, name: str, shape: Sequence[int]) -> NDArray[np.float32]:
    """A linear layer's first weights, `(outputs, inputs)`, uniform within ±1/√inputs."""
    bound = shape[-1] ** -0.5
    return rng(seed, f"weights of {name}").uniform(-bound, bound, shape).astype(np.float32)
