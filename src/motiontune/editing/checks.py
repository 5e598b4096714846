"""Two quick checks on a few pairs, before a day is spent on training."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import torch
from torch import Tensor

from motiontune.backbone.sampler import seeded_noise
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.data.pairs import EditPair
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.transfer import steps_within
from motiontune.evaluation.gates.world import in_world, world_gates
from motiontune.flow import add_noise
from motiontune.perception.behaviour import action_margin, describe

PAPER_GATE = 0.955
"""The σ at which the paper stops the adapters: after 8 of Bernini's 40 steps."""
CANDIDATE_GATES = (PAPER_GATE, 0.9, 0.8, 0.6, 0.4)
SURVIVAL_BAR = 0.95
READER_BAR = 0.75


def survival(
    pair_cache: PairCache, pairs: Sequence[EditPair], sampling: SamplingDefaults, gate: float
) -> float:
    """The injection test: the share of true targets that outlast the steps after `gate`.

    Each target is noised to the level at which the adapters would stop, and the frozen model takes
    the remaining steps. The target survives if the result is nearer to it than to the source. In
    the simulated world, the result must also pass the world's checks. Adapters that stop at that
    level cannot be expected to do better.
    """
    pipeline = pair_cache.pipeline
    start = steps_within(pipeline, sampling, gate)
    if start == sampling.steps:
        return 1.0
    sigma, survived = pipeline.sigmas(sampling.steps)[start], []
    for group in _groups(pair_cache, pairs):
        conditions = pair_cache.conditions(group)
        targets = pair_cache.latents([pair.target for pair in group])
        noise = seeded_noise(targets.shape[1:], range(len(group))).to(targets)
        noisy = add_noise(targets, noise, targets.new_full((len(group), 1), sigma))
        ended = pipeline.denoise(noisy, conditions, sampling, span=slice(start, None))
        nearer = _distance(ended, targets) < _distance(ended, conditions.sources[0])
        for pair, latents, is_nearer in zip(group, ended, nearer.tolist(), strict=True):
            source = pair.source.read()
            if is_nearer and in_world(pipeline.pretrained.name, source):
                [output] = pipeline.decode(latents[None])
                is_nearer = world_gates(output, source, reference=pair.target.read()).passed
            survived.append(is_nearer)
    return fmean(survived)


def choose_gate(
    pair_cache: PairCache, pairs: Sequence[EditPair], sampling: SamplingDefaults
) -> tuple[float, dict[float, float]]:
    """The highest σ that 95% of the targets survive, or else 0, and the share at each σ tried."""
    shares = {}
    for gate in CANDIDATE_GATES:
        shares[gate] = survival(pair_cache, pairs, sampling, gate)
        if shares[gate] >= SURVIVAL_BAR and steps_within(pair_cache.pipeline, sampling, gate):
            return gate, shares
    return 0.0, shares


@torch.no_grad()
def reader_preference(pair_cache: PairCache, pairs: Sequence[EditPair]) -> float:
    """The share of targets that the reader finds more like their demonstration than their source.

    Targets first go through the VAE. Behaviour supervision cannot teach the pairs that fail this.
    """
    preferred = []
    for group in _groups(pair_cache, pairs):
        targets = pair_cache.pipeline.decode(pair_cache.latents([pair.target for pair in group]))
        shown = pair_cache.stack([pair_cache.demonstration(pair) for pair in group], "features")
        sources = pair_cache.features([pair.source for pair in group])
        compared = pair_cache.reader(targets), shown[:, 0], sources
        preferred += (action_margin(*map(describe, compared)) > 0).tolist()
    return fmean(preferred)


def _groups(pair_cache: PairCache, pairs: Sequence[EditPair]) -> Iterator[list[EditPair]]:
    return ([pairs[place] for place in places] for places in pair_cache.by_shape(pairs))


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).flatten(1).norm(dim=1)
