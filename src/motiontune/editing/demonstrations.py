"""Demonstrations that the frozen model generates for itself."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from motiontune.backbone.wan.pretrained import PARTS
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.data.pairs import EditPair
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.rewriting import rewrite
from motiontune.files.cache import Arrays
from motiontune.files.storage import digest
from motiontune.perception.language import VisionLanguageModel
from motiontune.progress import bar

REAL_TO_GENERATED = 3


def with_generated(pairs: Sequence[EditPair]) -> Sequence[EditPair]:
    """Every fourth pair: those that take a generated demonstration."""
    return pairs[REAL_TO_GENERATED :: REAL_TO_GENERATED + 1]


def generate_for_training(
    pair_cache: PairCache, pairs: Sequence[EditPair], rewriter: VisionLanguageModel | None
) -> Mapping[str, Callable[[], Arrays]]:
    """Generate and cache a demonstration for each of `pairs`, which `with_generated` chooses.

    Returns, by the pair's name, a function that fetches the demonstration's features.
    Each stage is done for all pairs before the next, so that one large model is loaded at a time.
    """
    examples, cache = pair_cache.examples, pair_cache.examples.cache.for_training()
    pipeline, defaults = examples.pipeline, examples.pipeline.pretrained.defaults

    def prompt(pair: EditPair) -> str:
        def build() -> Arrays:
            text = rewrite(pair.source.read(), pair.instruction, rewriter)
            return {"text": np.frombuffer(text.encode(), np.uint8)}

        key = {"source": pair.source.key, "instruction": pair.instruction}
        by = {"rewriter": rewriter and rewriter.name}
        return pair.prompt or cache.fetch("prompts", key | by, build)["text"].tobytes().decode()

    prompts = [pipeline.pretrained.prompt(prompt(pair)) for pair in pairs]
    if rewriter is not None:
        rewriter.free()
    name_long_prompts(pipeline.pretrained, prompts, (pair.name for pair in pairs))
    examples.prepare((), prompts)
    model = pipeline.pretrained.digest(*PARTS, cache=examples.cache)

    def fetch(pair: EditPair, text: str) -> Arrays:
        frames, (height, width) = pair.source.frames, pair.source.size
        sampling = defaults.model_copy(update={"frames": frames, "height": height, "width": width})
        seed = int(digest(pair.source.identity)[:8], 16)

        def build() -> Arrays:
            states, negative = examples.text(text), examples.text(sampling.negative_prompt)
            [video] = pipeline.generate([states], negative, [seed], sampling)
            return pair_cache.read_demonstration(video)

        key = {"model": model, "prompt": text, "seed": seed, "sampling": sampling.model_dump()}
        return cache.fetch("generated", {**key, **pair_cache.demonstration_key}, build)

    fetchers = {p.name: partial(fetch, p, text) for p, text in zip(pairs, prompts, strict=True)}
    with bar("Generating demonstrations", len(pairs)) as progress:
        for each in fetchers.values():
            each()
            progress.advance()
    return fetchers
