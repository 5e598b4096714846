"""Choosing prompts that do not ask for what was trained, from their words alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from motiontune.randomness import rng

SAME_REQUEST = 0.75
"""A prompt at least this like a trained caption is never used, even if too few remain."""
_STEM = 4
"""Words are cut to this many letters, so that "slides" and "sliding" are one word."""


def other_prompts(suite: Sequence[str], trained: Sequence[str], count: int) -> list[str]:
    """Up to `count` prompts of the suite: those that are least like any trained caption.

    Likeness is the cosine between two texts' sets of words. A word weighs more the fewer prompts
    of the suite have it (its inverse document frequency), and one that none has is left out.
    """
    uses = Counter(word for prompt in suite for word in _words(prompt))
    weights = {word: math.log(len(suite) / times) ** 2 for word, times in uses.items()}
    captions = [_words(caption) & weights.keys() for caption in set(trained)]

    def cosine(first: set[str], second: set[str]) -> float:
        shared, a, b = (
            math.fsum(map(weights.__getitem__, w)) for w in (first & second, first, second)
        )
        return shared and shared / math.sqrt(a * b)

    likeness = {p: max((cosine(_words(p), c) for c in captions), default=0) for p in suite}
    # A suite lists similar prompts together, so ties are broken in a shuffled order.
    shuffled = [suite[index] for index in rng(0, "other prompts").permutation(len(suite))]
    ranked = sorted(shuffled, key=likeness.__getitem__)
    return [prompt for prompt in ranked if likeness[prompt] < SAME_REQUEST][:count]


def _words(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w+", text.casefold())}
