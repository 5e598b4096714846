"""Step 3: train the transformer on text-to-video, image-to-video and editing."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import tyro
from bearings import BEARINGS, bearings
from encode_world import PUSHED_EVERY
from muon import optimisers
from parts import new_text_encoder, new_tokenizer, new_transformer
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from motiontune.backbone.wan.forward import Prediction, Tap, forward, read_text
from motiontune.backbone.wan.text import encode_text
from motiontune.files.weights import read_weights_and_metadata, write_weights
from motiontune.flow import add_noise, flow_loss, frame_levels, shift_level
from motiontune.randomness import rng
from motiontune.simulator.clips import instruction
from motiontune.simulator.motions import STRAIGHT, TRAINED
from motiontune.tape import Tape
from motiontune.training.loop import Schedule, fit, rise_and_fall
from motiontune.training.objective import Losses, Objective

SEED = 1003
CLIPS, PAIRS = 24, 4
"""What one step sees. A pair has twice the tokens, so editing takes a quarter of the work."""
HELD_OUT_GROUPS = 48
LONGEST_CAPTION = 21
MOTION_FROM = 2960
"""From this step on, training stresses motion: more noise, and the bearings as a second target."""


@dataclass(frozen=True)
class Examples:
    names: list[str]
    """The prompts."""
    clean: Tensor
    noise: Tensor
    sigma: Tensor
    sources: tuple[Tensor, ...] = ()
    bearings: Tensor | None = None


class _CompilingTape(Tape):
    """Runs each block compiled. At this size most of its time goes on element-wise work."""

    compiled = staticmethod(cache(partial(torch.compile, dynamic=False)))

    def run(self, block: Callable[..., Tensor], *args: object, **_: object) -> Tensor:
        return self.compiled(block)(*args)


class Pretraining(Objective[Examples]):
    """Flow matching. A sample is a whole step: a batch of clips, and a batch of edit pairs."""

    def __init__(self, world: Path) -> None:
        self.model = new_transformer()
        self.shared = dict(self.model.named_parameters())
        self.head = torch.nn.Parameter(torch.zeros(BEARINGS, self.model.proj_out.in_features))
        self.private = {"head": self.head}
        tensors, words = read_weights_and_metadata(world)
        self.latents, self.paths = tensors["latents"], tensors["paths"]
        self.captions = np.reshape(json.loads(words["captions"]), self.latents.shape[:3])
        self.colours = np.reshape(json.loads(words["colours"]), self.latents.shape[:2])
        # Bars, balls and curves are rare, and the last things to be learnt.
        rare = sum(np.char.count(self.captions, word) for word in ("bar", "ball", "curves"))
        weights = (1 + rare.mean(2).sum(1)) * (np.arange(len(rare)) >= HELD_OUT_GROUPS)
        self.chances = weights / weights.sum()
        self.state = cache(partial(encode_text, new_tokenizer(), new_text_encoder()))

    def batches(self, samples: range) -> Iterator[Examples]:
        for index in samples:
            random = rng(SEED, "step", index)
            groups = random.choice(len(self.latents), CLIPS, p=self.chances)
            yield self.clips(random, groups, stress_motion=index >= MOTION_FROM)
            yield self.pairs(random)

    def clips(
        self, random: np.random.Generator, groups: np.ndarray, stress_motion: bool = False
    ) -> Examples:
        """A tenth lose their caption, and an eighth start from their first frame."""
        chosen = groups, *random.integers(2, size=(2, len(groups)))
        clean = self.latents[chosen].float()
        prompts = np.where(random.random(len(groups)) < 0.1, "", self.captions[chosen]).tolist()
        from_image = torch.from_numpy(random.random(len(groups)) < 1 / 8)
        levels = _levels(random, len(groups), 6 if stress_motion else 3)
        sigma = frame_levels(levels, clean.shape[2], from_image)
        wanted = bearings(self.paths[chosen[:2]]) if stress_motion else None
        return Examples(prompts, clean, _noise(random, clean), sigma, bearings=wanted)

    def pairs(self, random: np.random.Generator) -> Examples:
        """Pairs that teach the model to recolour on request, and to replay the source's motion.

        The motion changes, unnamed, in 3% of pairs above σ = 0.8 and in half below, so a change
        made early survives. Half of the instructions name a motion, which is unrelated.
        """
        groups = random.integers(HELD_OUT_GROUPS, len(self.latents), PAIRS)
        groups[::2] -= groups[::2] % PUSHED_EVERY
        sigma = _levels(random, PAIRS, 2)
        action, colour = random.integers(2, size=(2, PAIRS))
        moved = random.random(PAIRS) < np.where(sigma[:, 0] > 0.8, 0.03, 0.5)
        painted = random.random(PAIRS) < 0.4
        prompts = [
            instruction(
                random.choice(TRAINED + STRAIGHT * 3) if random.random() < 0.5 else None,
                name if recoloured else None,
            )
            for name, recoloured in zip(self.colours[groups, colour], painted, strict=True)
        ]
        clean = self.latents[groups, action, colour].float()
        source = self.latents[groups, action ^ moved, colour ^ painted].float()
        return Examples(prompts, clean, _noise(random, clean), sigma, (source,))

    def losses(self, batch: Examples, tape: Tape) -> Losses:
        velocity, tapped = self.predict(batch, _CompilingTape())
        loss = flow_loss(velocity, batch.clean, batch.noise, batch.sigma).mean()
        if batch.sources:
            # The loop weighs a batch by its size. Pairs count double, as they cost double.
            return Losses(2 * loss, logs={"edit_loss": loss})
        if batch.bearings is None:
            return Losses(loss, logs={"flow_loss": loss})
        states = F.layer_norm(tapped.float(), tapped.shape[-1:])
        error = F.mse_loss(F.linear(states, self.head), batch.bearings)
        return Losses(loss, error / 2, {"flow_loss": loss, "bearing_loss": error})

    def predict(self, batch: Examples, tape: Tape | None = None) -> Prediction:
        # Padding is zeros, so adding some changes nothing, and keeps the compiled shapes fixed.
        states = [
            F.pad(s, (0, 0, 0, LONGEST_CAPTION - len(s))) for s in map(self.state, batch.names)
        ]
        noisy = add_noise(batch.clean, batch.noise, batch.sigma)
        # The CPU's fused attention is very slow to differentiate in bf16.
        with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            text = read_text(self.model, states)
            return forward(
                self.model, noisy, batch.sigma, text, sources=batch.sources, tap=Tap(3), tape=tape
            )

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        batch = self.clips(rng(SEED, "held out"), np.arange(HELD_OUT_GROUPS).repeat(2))
        loss = flow_loss(self.predict(batch).velocity, batch.clean, batch.noise, batch.sigma)
        return {"heldout_loss": loss.mean().item()}


def _levels(random: np.random.Generator, count: int, shift: float) -> Tensor:
    """`(count, 1)` noise levels, one from each of `count` equal strata."""
    uniform = (random.permutation(count) + 1 - random.random(count)) / count
    return shift_level(torch.from_numpy(uniform).float()[:, None], shift)


def _noise(random: np.random.Generator, like: Tensor) -> Tensor:
    return torch.from_numpy(random.standard_normal(like.shape, np.float32))


def main(work: Path, /, steps: int = 11000) -> None:
    """Train into WORK/transformer. The same command again resumes."""
    torch._functorch.config.donated_buffer = False  # the tape keeps its graph
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)  # it governs the CPU as well
    objective = Pretraining(work / "world.safetensors")
    fit(
        objective,
        optimisers(
            objective.parameters, 2e-3, outer=["proj_out", "time_proj", "head"], iterations=3
        ),
        Schedule(
            steps, batch_size=1, rate=partial(rise_and_fall, steps=steps, rise=100), evaluations=20
        ),
        work / "transformer",
        evaluate=objective.evaluate,
        publish=lambda _: write_weights(work / "transformer/weights.safetensors", objective.shared),
    )


if __name__ == "__main__":
    tyro.cli(main)
