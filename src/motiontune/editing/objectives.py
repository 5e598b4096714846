"""The objectives of `train-editor`: one for the anchor encoder, and one for the adapters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.wan.autoencoder import decode_with_gradient
from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.data.pairs import EditPair
from motiontune.editing import anchors
from motiontune.editing.editor import Editor
from motiontune.editing.losses import PRESERVATION_CAP, action_loss, appearance, preservation_loss
from motiontune.editing.pair_cache import PairCache
from motiontune.editing.transfer import steps_within
from motiontune.files.cache import Arrays
from motiontune.flow import add_noise, clean_prediction, flow_loss, shift_level
from motiontune.perception.behaviour import describe
from motiontune.randomness import in_epochs, rng
from motiontune.surgery import project
from motiontune.tape import Tape
from motiontune.training.objective import Losses, Objective


@dataclass(frozen=True)
class Draw:
    """The pairs of one micro-batch, and the number of each one's sample."""

    pairs: list[EditPair]
    numbers: list[int]
    seed: int

    @property
    def names(self) -> list[str]:
        return [pair.name for pair in self.pairs]

    def noise(self, shape: Sequence[int], device: torch.device) -> Tensor:
        drawn = [
            rng(self.seed, "noise", n).standard_normal(shape, np.float32) for n in self.numbers
        ]
        return torch.from_numpy(np.stack(drawn)).to(device)


class _PairObjective(Objective[Draw]):
    def __init__(self, editor: Editor, pair_cache: PairCache, pairs: Sequence[EditPair], seed: int):
        self._editor, self._pair_cache, self._pairs, self._seed = editor, pair_cache, pairs, seed

    def _draw(self, numbers: Sequence[int]) -> Draw:
        places = [in_epochs(self._seed, "order of pairs", n, len(self._pairs)) for n in numbers]
        return Draw([self._pairs[place] for place in places], list(numbers), self._seed)


class AnchorObjective(_PairObjective):
    """L_anchor. A demonstration's partner is the pair's target, which shows the same action."""

    def __init__(self, editor: Editor, pair_cache: PairCache, pairs: Sequence[EditPair], seed: int):
        super().__init__(editor, pair_cache, pairs, seed)
        assert editor.anchors is not None
        self._encoder, self.shared = editor.anchors, dict(editor.anchors.named_parameters())

    def batches(self, samples: range) -> Iterator[Draw]:
        yield self._draw(samples)

    def losses(self, batch: Draw, tape: Tape) -> Losses:
        pair_cache, axes = self._pair_cache, self._editor.axes
        versions = pair_cache.stack([pair_cache.demonstration(p) for p in batch.pairs], "features")
        clip, *controls = (versions @ axes).unbind(1)
        partner = pair_cache.features([pair.target for pair in batch.pairs]) @ axes
        noise = batch.noise((2, clip.shape[1], anchors.WIDTH), axes.device).transpose(0, 1)
        parts = self._encoder.losses(clip, partner, torch.stack(controls), noise)
        return Losses(parts.total, logs={"anchor_loss": parts.total, **parts._asdict()})


@dataclass(frozen=True)
class Curriculum:
    batch_size: int
    flow_steps: int
    """Steps of flow matching on the paired target, before behaviour supervision begins."""
    preservation: bool
    generated: Mapping[str, Callable[[], Arrays]]
    """By a pair's name, the demonstration that replaces its own under behaviour supervision."""
    checkpointed: bool
    """Whether the decoder recomputes its activations."""


class AdapterObjective(_PairObjective):
    """L_flow at first. Then L_act is primary, and preservation a projected, capped auxiliary."""

    def __init__(
        self,
        editor: Editor,
        pair_cache: PairCache,
        pairs: Sequence[EditPair],
        seed: int,
        sampling: SamplingDefaults,
        curriculum: Curriculum,
    ) -> None:
        super().__init__(editor, pair_cache, pairs, seed)
        self._pipeline, self._sampling, self._curriculum = pair_cache.pipeline, sampling, curriculum
        self.gated_steps = steps_within(self._pipeline, sampling, editor.config.gate)
        """In how many sampling steps the adapters act."""
        # In fp32, the decoder's gradient would fill an 80 GB card, so a copy of the VAE takes the
        # transformer's precision. diffusers' own `to` would warn about fp32 modules, wrongly.
        self._decoder = nn.Module.to(deepcopy(self._pipeline.load_vae()), self._pipeline.dtype)
        self.shared = dict(editor.adapters.named_parameters())
        self.surgery = partial(project, cap=PRESERVATION_CAP)

    def batches(self, samples: range) -> Iterator[Draw]:
        for places in self._pair_cache.by_shape(self._draw(samples).pairs):
            yield self._draw([samples[place] for place in places])

    def losses(self, batch: Draw, tape: Tape) -> Losses:
        step = batch.numbers[0] // self._curriculum.batch_size
        if step < self._curriculum.flow_steps:
            return self.flow_losses(batch, tape)
        stop = int(rng(self._seed, "rollout", batch.numbers[0]).integers(self.gated_steps))
        return self.behaviour_losses(batch, stop, tape)

    def flow_losses(self, batch: Draw, tape: Tape | None = None) -> Losses:
        """The paper's Direct-FM: flow matching on the target, at the σ where the adapters act."""
        conditions, _ = self._load(batch.pairs, {})
        clean = self._pair_cache.latents([pair.target for pair in batch.pairs])
        shift = self._pipeline.pretrained.shift
        lowest = shift_level(torch.tensor(self._editor.config.gate), 1 / shift)
        shares = torch.tensor([[rng(batch.seed, "level", n).random()] for n in batch.numbers])
        sigma = shift_level(1 - shares * (1 - lowest), shift).to(clean)
        noise = batch.noise(clean.shape[1:], clean.device)
        noisy = add_noise(clean, noise, sigma)
        model = self._pipeline.load_transformer()
        velocity = conditions.predict(model, noisy, sigma, tape=tape).velocity
        loss = flow_loss(velocity, clean, noise, sigma).mean()
        return Losses(loss, logs={"flow_loss": loss})

    def behaviour_losses(self, batch: Draw, stop: int, tape: Tape | None = None) -> Losses:
        """L_act and preservation, on the clean prediction at step `stop` of an edit."""
        pipeline, pair_cache, curriculum = self._pipeline, self._pair_cache, self._curriculum
        conditions, shown = self._load(batch.pairs, curriculum.generated)
        noise = batch.noise(conditions.sources[0].shape[1:], pipeline.device)
        noisy = pipeline.denoise(noise, conditions, self._sampling, span=slice(stop))
        sigma = noise.new_full((len(noise), 1), pipeline.sigmas(self._sampling.steps)[stop])
        velocity = conditions.predict(pipeline.load_transformer(), noisy, sigma, tape=tape).velocity
        clean = clean_prediction(noisy, velocity, sigma)
        videos = decode_with_gradient(self._decoder, clean, curriculum.checkpointed)

        sources = [pair.source for pair in batch.pairs]
        compared = shown[:, 0], pair_cache.features(sources), shown[:, 1], shown[:, 2]
        references = torch.stack([describe(features) for features in compared], dim=1)
        action = action_loss(describe(pair_cache.reader(videos)), references).mean()
        if not curriculum.preservation:
            return Losses(action, logs={"action_loss": action})
        kept = preservation_loss(appearance(videos), pair_cache.appearances(sources)).mean()
        return Losses(action, kept, {"action_loss": action, "preservation_loss": kept})

    def _load(
        self, pairs: Sequence[EditPair], generated: Mapping[str, Callable[[], Arrays]]
    ) -> tuple[Conditions, Tensor]:
        """The steered conditions, and each demonstration's `read_demonstration`, `(B, 4, S, …)`."""
        pair_cache = self._pair_cache
        entries = [generated.get(p.name, partial(pair_cache.demonstration, p))() for p in pairs]
        shown = pair_cache.stack(entries, "features")
        conditions, contexts = pair_cache.conditions(pairs), pair_cache.contexts(pairs)
        return self._editor.steer(conditions, contexts, shown[:, 0]), shown
