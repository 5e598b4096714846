"""Randomness by purpose.

Every draw comes from `(seed, purpose, index)`, never from a running state. Presets therefore see
the same clips and noise, a resumed run continues exactly, and batching changes nothing.
"""

import zlib

import numpy as np


def rng(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose, such as "noise", and one sample."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    )
