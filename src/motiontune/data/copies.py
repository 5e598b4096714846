"""Finding the clips that are copies of one another, from their fingerprints."""

from collections.abc import Sequence

import numpy as np

from motiontune.video.fingerprint import Fingerprint

_ALIKE = 0.97


def find_copies(fingerprints: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """Pairs of indices, whose connected components are the groups of copies."""
    pairs = []
    for shape in sorted({each.shape for each in fingerprints if len(each)}):
        indices = [i for i, each in enumerate(fingerprints) if each.shape == shape]
        clips = np.array([fingerprints[i] for i in indices], np.float32)
        changes = clips - clips.mean(axis=1, keepdims=True)
        alike = np.ones((len(clips), len(clips)), bool)
        for part in (clips, changes):
            rows = part.reshape(len(clips), -1)
            rows = rows - rows.mean(axis=1, keepdims=True) + 1e-3
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            alike &= rows @ rows.T > _ALIKE
        pairs += [(indices[a], indices[b]) for b, a in enumerate(alike.argmax(axis=1)) if a < b]
    return sorted(pairs)
