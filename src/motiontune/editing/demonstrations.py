"""Demonstrations that the frozen model generates for itself."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import PARTS, SamplingDefaults
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.data.pairs import EditPair
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.rewriting import rewrite
from motiontune.files.cache import Arrays
from motiontune.files.storage import digest
from motiontune.perception.language import VisionLanguageModel
from motiontune.progress import bar
from motiontune.video.display import Pixels

REAL_TO_GENERATED = 3


def with_generated(pairs: Sequence[EditPair]) -> Sequence[EditPair]:
    """Every fourth pair: those that take a generated demonstration."""
    return pairs[REAL_TO_GENERATED :: REAL_TO_GENERATED + 1]


def demonstrate(
    pipeline: Pipeline,
    prompts: Sequence[Tensor],
    negative: Tensor,
    seeds: Sequence[int],
    sampling: SamplingDefaults,
    guidance: float | None,
) -> list[Pixels]:
    """A demonstration of each prompt. Without a `guidance`, it has that of `sampling`."""
    guided = sampling.model_copy(update={"guidance": guidance or sampling.guidance})
    return pipeline.generate(prompts, negative, seeds, guided)


def generate_for_training(
    pair_cache: PairCache, pairs: Sequence[EditPair], rewriter: VisionLanguageModel | None
) -> Mapping[str, Callable[[], Arrays]]:
    """For every fourth pair, by name, what fetches the features of a generated demonstration.

    Each stage is done for all pairs before the next, so that one large model is loaded at a time.
    """
    examples, cache = pair_cache.examples, pair_cache.examples.cache.for_training()
    pipeline, defaults = examples.pipeline, examples.pipeline.pretrained.defaults
    chosen = with_generated(pairs)

    def prompt(pair: EditPair) -> str:
        def build() -> Arrays:
            text = rewrite(pair.source.read(), pair.instruction, rewriter)
            return {"text": np.frombuffer(text.encode(), np.uint8)}

        key = {"source": pair.source.key, "instruction": pair.instruction}
        by = {"rewriter": rewriter and rewriter.name}
        return pair.prompt or cache.fetch("prompts", key | by, build)["text"].tobytes().decode()

    prompts = [pipeline.pretrained.prompt(prompt(pair)) for pair in chosen]
    if rewriter is not None:
        rewriter.free()
    name_long_prompts(pipeline.pretrained, prompts, (pair.name for pair in chosen))
    examples.prepare((), prompts)
    model = pipeline.pretrained.digest(*PARTS, cache=examples.cache)

    def fetch(pair: EditPair, text: str) -> Arrays:
        frames, (height, width) = pair.source.frames, pair.source.size
        sampling = defaults.model_copy(update={"frames": frames, "height": height, "width": width})
        seed = int(digest(pair.source.identity)[:8], 16)

        def build() -> Arrays:
            states, negative = examples.text(text), examples.text(sampling.negative_prompt)
            [video] = demonstrate(pipeline, [states], negative, [seed], sampling, sampling.guidance)
            return pair_cache.read_demonstration(video)

        key = {"model": model, "prompt": text, "seed": seed, "sampling": sampling.model_dump()}
        return cache.fetch("generated", {**key, **pair_cache.demonstration_key}, build)

    fetchers = {p.name: partial(fetch, p, text) for p, text in zip(chosen, prompts, strict=True)}
    with bar("Generating demonstrations", len(chosen)) as progress:
        for each in fetchers.values():
            each()
            progress.advance()
    return fetchers
