"""The flow loss and a list of terms, as an objective for the training loop."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from motiontune.backbone.lora.layers import Lora
from motiontune.backbone.wan.forward import Prediction, Tap, Transformer
from motiontune.data.batches import Batch, TrainingSamples
from motiontune.finetune.adapters import Adapter
from motiontune.flow import flow_loss
from motiontune.surgery import project
from motiontune.tape import Tape
from motiontune.training.objective import Losses, Objective, Projection


@dataclass(frozen=True)
class TrainingPass:
    """The forward pass that trains on one batch."""

    model: Transformer
    batch: Batch
    prediction: Prediction
    tape: Tape


@dataclass
class ClipLosses:
    """The losses of each clip in a batch, `(B,)`, while the terms are being applied."""

    primary: Tensor
    """It starts as L_flow. A term may replace it, reweight it or add to it."""
    auxiliary: list[Tensor] = field(default_factory=list)
    """These are summed. Surgery removes the part of their gradient that opposes the primary's."""
    logs: dict[str, Tensor] = field(default_factory=dict)
    """Scalars for `metrics.jsonl`."""


class Term:
    """One change to the flow loss. A subclass defines `apply`, and `prepare` if it needs to."""

    def prepare(self, model: Transformer, batch: Batch) -> dict[str, Tensor]:
        """Make any passes that need no gradient, and return what `apply` needs from them.

        They come before the training pass, so they never have to fit beside its activations.
        """
        return {}

    def apply(self, losses: ClipLosses, trained: TrainingPass, prepared: dict[str, Tensor]) -> None:
        raise NotImplementedError


class FlowObjective(Objective[Batch]):
    """L_flow, changed by each term in turn. With no terms, this trains a plain LoRA.

    The adapter's LoRA must be applied to `model` while this trains.
    """

    def __init__(
        self,
        model: Transformer,
        adapter: Adapter,
        samples: TrainingSamples,
        terms: Sequence[Term] = (),
        surgery: Projection | None = None,
    ) -> None:
        self._model, self._tap, self._samples, self._terms = model, adapter.tap, samples, terms
        self.shared, self.private, self.surgery = adapter.lora.parameters, adapter.private, surgery

    def batches(self, samples: range) -> Iterable[Batch]:
        return self._samples.batches(samples)

    def losses(self, batch: Batch, tape: Tape) -> Losses:
        with torch.no_grad():
            prepared = [term.prepare(self._model, batch) for term in self._terms]
        prediction, flow = predict(self._model, batch, self._tap, tape)
        trained = TrainingPass(self._model, batch, prediction, tape)
        losses = ClipLosses(flow, logs={"flow_loss": flow.mean()})
        for term, own in zip(self._terms, prepared, strict=True):
            term.apply(losses, trained, own)
        auxiliary = torch.stack(losses.auxiliary).sum(0).mean() if losses.auxiliary else None
        return Losses(losses.primary.mean(), auxiliary, losses.logs)


def predict(
    model: Transformer, batch: Batch, tap: Tap | None, tape: Tape | None = None
) -> tuple[Prediction, Tensor]:
    """The forward pass on a batch's noised latents, and L_flow for each clip."""
    prediction = batch.conditions.predict(model, batch.noised(), batch.sigma, tap=tap, tape=tape)
    return prediction, flow_loss(prediction.velocity, batch.latents, batch.noise, batch.sigma)


def blockwise_projection(lora: Lora, whole: Projection = project) -> Projection:
    """Surgery within each block's part of the gradient, rather than over the whole LoRA at once."""
    sizes: Counter[int] = Counter()
    for layer, factors in lora.factors.items():
        sizes[layer.block] += sum(factor.numel() for factor in factors)
    sections = list(sizes.values())

    def project_blocks(auxiliary: Tensor, primary: Tensor) -> Tensor:
        return torch.cat(list(map(whole, auxiliary.split(sections), primary.split(sections))))

    return project_blocks
