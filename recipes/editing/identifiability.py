"""The paper's numerical experiment: agreement and kernel prediction identify the action.

python recipes/editing/identifiability.py [--seeds 0 1 2] [--steps 3000]

With p_t = p + t v + ½ t² u, a video is V = (ρ(c, p_t)) for t = 0, 1, 2. V⁺ has V's trajectory and
its own content c.
"""

import json
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import tyro
from torch import Tensor, nn

from motiontune.randomness import rng
from motiontune.tape import Tape
from motiontune.training.loop import Schedule, fit
from motiontune.training.objective import Losses, Objective

LAMBDA = 0.1
BATCH = 256
CODE = 4
"""Room for content too, and for the action to unfold: with three, some seeds stay folded."""
FREQUENCIES = 64
KERNEL_WIDTH = 1.0
PROBE_SAMPLES = 1200


def shear(content: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    """Two shears in turn: invertible, and neither output is free of content."""
    first = place + content
    return first, content + torch.sin(first)


def multiplicative(content: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    """ρ(c, p) = (c·p, c). Content is symmetric and nonzero, so E[V | action] = 0."""
    return content * place, content


@dataclass(frozen=True)
class Case:
    mixing: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    observations: int = 3
    kernel: bool = True
    """Whether φ is the kernel's embedding, or else the video itself, whose mean P predicts."""


CASES = {
    "shear": Case(shear),
    "multiplicative": Case(multiplicative),
    "control: plain mean, multiplicative": Case(multiplicative, kernel=False),
    "control: two observations, shear": Case(shear, observations=2),
}


@dataclass(frozen=True)
class Views:
    names: list[str]
    action: Tensor
    """`(B, 3)`: p, v and u, each uniform in ±1."""
    content: Tensor
    """`(B,)`: V's. Its size is uniform from 0.5 to 1.5, and its sign is even odds."""
    videos: Tensor
    """`(2, B, 2 · observations)`: V and V⁺."""


def draw_views(case: Case, random: np.random.Generator, count: int) -> Views:
    action = torch.tensor(random.uniform(-1, 1, (count, 3))).float()
    sizes, signs = random.uniform(0.5, 1.5, (2, count)), random.choice([-1, 1], (2, count))
    contents = torch.tensor(sizes * signs).float()
    t = torch.arange(case.observations).float()
    places = action @ torch.stack([t**0, t, t**2 / 2])
    videos = torch.cat(case.mixing(*torch.broadcast_tensors(contents[..., None], places)), -1)
    return Views(["a batch"], action, contents[0], videos)


class Identification(Objective[Views]):
    """J = λ ‖E(V) − E(V⁺)‖² + ‖P(E(V)) − φ(V⁺)‖², taken both ways round. A sample is a batch.

    φ is random Fourier features of a Gaussian kernel. It and E see whitened videos: u moves the
    raw ones so little that training settles on a code without it.
    """

    def __init__(self, case: Case, seed: int) -> None:
        torch.manual_seed(seed)
        self.case, self.seed, width = case, seed, 2 * case.observations
        videos = draw_views(case, rng(seed, "whitening"), 4096).videos[0]
        variances, axes = torch.linalg.eigh(videos.T.cov())
        self.whitening = axes / (variances + 1e-3).sqrt()
        self.frequencies = self.whitening @ torch.randn(width, FREQUENCIES) / KERNEL_WIDTH
        self.encoder = network(width, CODE)
        self.predictor = network(CODE, 2 * FREQUENCIES if case.kernel else width)
        self.shared = dict(nn.ModuleList([self.encoder, self.predictor]).named_parameters())

    def batches(self, samples: range) -> Iterator[Views]:
        return (draw_views(self.case, rng(self.seed, "views", index), BATCH) for index in samples)

    def losses(self, batch: Views, tape: Tape) -> Losses:
        codes = self.encode(batch.videos)
        agreement = (codes[0] - codes[1]).square().sum(-1).mean()
        error = self.predictor(codes) - self.phi(batch.videos.flip(0))
        prediction = error.square().sum(-1).mean()
        logs = {"prediction": prediction, "agreement": agreement}
        return Losses(LAMBDA * agreement + prediction, logs=logs)

    def encode(self, videos: Tensor) -> Tensor:
        return self.encoder(videos @ self.whitening)

    def phi(self, videos: Tensor) -> Tensor:
        if not self.case.kernel:
            return videos
        phases = videos @ self.frequencies
        return torch.cat([phases.cos(), phases.sin()], -1) / FREQUENCIES**0.5


def network(inputs: int, outputs: int, width: int = 64) -> nn.Module:
    hidden = nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


def probe(codes: Tensor, views: Views) -> dict[str, float]:
    """R² of kernel ridge regression, fitted on half of the samples and scored on the other half.

    The codes are whitened first, so that a faint trace counts as much as a plain one. Each
    quantity's ridge is chosen by leaving one out. Content scores the better of c and |c|.
    """
    whitened = torch.linalg.svd((codes - codes.mean(0)).double(), full_matrices=False).U
    fitted, scored = (whitened * len(codes) ** 0.5).chunk(2)
    truth = torch.column_stack([views.action, views.content, views.content.abs()]).double()
    known, wanted = (truth - truth.mean(0)).chunk(2)

    def kernel(points: Tensor) -> Tensor:
        return (-torch.cdist(points, fitted).square() / (2 * codes.shape[1])).exp()

    values, vectors = torch.linalg.eigh(kernel(fitted))
    inverses = 1 / (values + torch.logspace(-3, 3, 7)[:, None])
    weights = vectors @ (inverses[..., None] * (vectors.T @ known))
    left_out = (weights / (inverses @ vectors.T.square())[..., None]).square().mean(1)
    best = weights[left_out.argmin(0), :, range(known.shape[1])].T
    r2 = (1 - (kernel(scored) @ best - wanted).square().mean(0) / wanted.var(0)).tolist()
    return {"p": r2[0], "v": r2[1], "u": r2[2], "content": max(r2[3:])}


def run(case: Case, seed: int, steps: int) -> dict[str, float]:
    """The probe's R² on new samples, and what the same probe reads of content before training."""
    objective = Identification(case, seed)
    views = draw_views(case, rng(seed, "held-out views"), 2 * PROBE_SAMPLES)
    before = probe(objective.encode(views.videos[0]).detach(), views)
    optimiser = torch.optim.Adam(objective.shared.values(), 1e-2, fused=True)
    schedule = Schedule(steps, 1, rate=lambda step: math.cos(math.pi / 2 * step / steps) ** 2)
    with tempfile.TemporaryDirectory() as folder:
        fit(objective, [optimiser], schedule, Path(folder))
    codes = objective.encode(views.videos[0]).detach()
    spread = codes.var(0).sum().sqrt().item()
    return {**probe(codes, views), "content_untrained": before["content"], "code_spread": spread}


def main(seeds: Sequence[int] = (0, 1, 2), steps: int = 3000) -> None:
    """Print each case's figures, for each seed, as JSON."""
    figures = {}
    for name, case in CASES.items():
        runs = [run(case, seed, steps) for seed in seeds]
        figures[name] = {key: [round(each[key], 4) for each in runs] for key in runs[0]}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    tyro.cli(main)
