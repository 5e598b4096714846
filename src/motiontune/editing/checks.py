"""Two quick checks on a few pairs, before a day is spent on training."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import torch
from torch import Tensor

from motiontune.backbone.sampler import seeded_noise
from motiontune.data.pairs import EditPair
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.source_model import SourceModel
from motiontune.evaluation.gates.choice import in_world
from motiontune.evaluation.gates.world import world_gates
from motiontune.flow import add_noise
from motiontune.perception.behaviour import action_margin, describe

PAPER_GATE = 0.955
"""Between the 8th and the 9th of Bernini's 40 steps."""
GATES = (PAPER_GATE, 0.9, 0.8, 0.6, 0.4)
SURVIVAL_BAR = 0.95
READER_BAR = 0.75


def survival(
    model: SourceModel, pair_cache: PairCache, pairs: Sequence[EditPair], gate: float
) -> float:
    """The injection test: the share of true targets that outlast the steps after `gate`.

    The frozen sampler starts from the target, noised to where the adapters would stop, and should
    end nearer to it than to the source, or on the world pass every gate against it. No adapter
    that stops there can be expected to do better.
    """
    start = model.steps_within(gate)
    if start == model.steps:
        return 1.0
    survived = []
    for group in _groups(pair_cache, pairs):
        scenes, targets = pair_cache.scenes(group), pair_cache.latents([p.target for p in group])
        noise = seeded_noise(targets.shape[1:], range(len(group))).to(targets)
        noisy = add_noise(targets, noise, targets.new_full((len(group), 1), model.levels[start]))
        ended = model.sample(noisy, scenes, span=slice(start, None))
        nearer = _distance(ended, targets) < _distance(ended, scenes.sources)
        for pair, latents, is_nearer in zip(group, ended, nearer.tolist(), strict=True):
            source = pair.source.read()
            if is_nearer and in_world(model.pipeline.pretrained.name, source):
                [output] = model.pipeline.decode(latents[None])
                is_nearer = world_gates(output, source, reference=pair.target.read()).passed
            survived.append(is_nearer)
    return fmean(survived)


def choose_gate(
    model: SourceModel, pair_cache: PairCache, pairs: Sequence[EditPair]
) -> tuple[float, dict[float, float]]:
    """The earliest gate that 95% of the targets survive, or else 0, with each share measured."""
    shares = {}
    for gate in GATES:
        shares[gate] = survival(model, pair_cache, pairs, gate)
        if shares[gate] >= SURVIVAL_BAR and model.steps_within(gate):
            return gate, shares
    return 0.0, shares


@torch.no_grad()
def reader_preference(pair_cache: PairCache, pairs: Sequence[EditPair]) -> float:
    """The share of targets that, after a round trip through the VAE, the reader finds more like
    their demonstration than like their source. Behaviour supervision can teach nothing else.
    """
    preferred = []
    for group in _groups(pair_cache, pairs):
        returned = pair_cache.examples.pipeline.decode(
            pair_cache.latents([p.target for p in group])
        )
        shown = pair_cache.stack([pair_cache.demonstration(pair) for pair in group], "features")[
            :, 0
        ]
        compared = (
            pair_cache.reader(returned),
            shown,
            pair_cache.features([p.source for p in group]),
        )
        preferred += (action_margin(*map(describe, compared)) > 0).tolist()
    return fmean(preferred)


def _groups(pair_cache: PairCache, pairs: Sequence[EditPair]) -> Iterator[list[EditPair]]:
    return ([pairs[place] for place in places] for places in pair_cache.by_shape(pairs))


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).flatten(1).norm(dim=1)
