"""Flow matching with track supervision, as an objective for the training loop."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from motiontune.backbone.wan.forward import Prediction, Tap, Transformer, forward, read_text
from motiontune.backbone.wan.image_channels import beside
from motiontune.data.batches import Batch, TrainingSamples
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.presets import TRACK_WEIGHT, VISIBILITY_WEIGHT
from motiontune.finetune.steadiness import steady_loss, velocity_apart
from motiontune.flow import add_noise, flow_loss, target_velocity
from motiontune.surgery import project
from motiontune.tape import Tape
from motiontune.tracks.losses import track_loss, visibility_loss
from motiontune.tracks.signals import Signal
from motiontune.training.objective import Losses, Objective


def predict(
    model: Transformer, batch: Batch, tap: Tap | None, tape: Tape | None = None
) -> tuple[Prediction, Tensor]:
    """The forward pass on a batch's noised latents, and L_flow for each clip."""
    prediction = forward(
        model, _noised(batch), batch.sigma, read_text(model, batch.texts), tap=tap, tape=tape
    )
    return prediction, flow_loss(prediction.velocity, batch.latents, batch.noise, batch.sigma)


def _noised(batch: Batch) -> Tensor:
    return beside(add_noise(batch.latents, batch.noise, batch.sigma), batch.image_channels)


@dataclass(frozen=True)
class Supervision:
    """L_str = track_weight · L_trk + visibility_weight · L_vis, and how its gradient is used."""

    track_weight: float = TRACK_WEIGHT
    visibility_weight: float = VISIBILITY_WEIGHT
    surgery: bool = True
    blockwise: bool = False
    """Project within each block, rather than over the whole LoRA at once."""
    detach_head: bool = False
    """Train the head alone on L_str."""
    steady: bool = False
    """Train the loss of `steadiness.py` in place of L_flow."""
    signal: Signal | None = None
    """Its loss joins L_str, times `signal_weight`."""
    signal_weight: float = TRACK_WEIGHT


class TrackObjective(Objective[Batch]):
    """L_flow is primary, and L_str auxiliary. An adapter without a head trains L_flow alone.

    The adapter's LoRA must be applied to `model` while this trains.
    """

    def __init__(
        self, model: Transformer, adapter: Adapter, samples: TrainingSamples, how: Supervision
    ) -> None:
        self._model, self._adapter, self._samples, self._how = model, adapter, samples, how
        self.shared, self.private = adapter.lora.parameters, adapter.private
        if how.surgery:
            self.surgery = self._project_blockwise if how.blockwise else project

    def batches(self, samples: range) -> Iterable[Batch]:
        return self._samples.batches(samples)

    def losses(self, batch: Batch, tape: Tape) -> Losses:
        adapter, how, apart = self._adapter, self._how, None
        if how.steady:  # first, so that this pass never has to fit beside the other's activations
            apart = velocity_apart(self._model, _noised(batch), batch.sigma, batch.texts)
        (velocity, tapped), flow = predict(self._model, batch, adapter.tap, tape)
        primary = flow.mean()
        logs = {"flow_loss": primary}
        if apart is not None:
            target = target_velocity(batch.latents, batch.noise)
            primary = logs["steady_loss"] = steady_loss(velocity, target, apart, batch.sigma).mean()
        if adapter.feedback is not None:
            logs["gate"] = adapter.feedback.gate.tanh()
        if tapped is None:
            return Losses(primary, logs=logs)

        tokens = tapped.detach() if how.detach_head else tapped
        terms = [*self._track_terms(tokens, batch, logs), *self._signal_terms(tokens, batch, logs)]
        return Losses(primary, torch.stack(terms).sum(0).mean() if terms else None, logs)

    def _track_terms(self, tokens: Tensor, batch: Batch, logs: dict[str, Tensor]) -> list[Tensor]:
        """The weighted L_trk and L_vis of each clip. None if no clip has valid tracks."""
        head, valid = self._adapter.head, batch.labels.get("valid")
        if head is None or valid is None or not batch.host_labels.get("valid", valid).any():
            return []
        displacement, visibility = head(tokens[:, :-1])  # the last latent frame has no target
        confidence = batch.labels["confidence"]
        tracks = track_loss(displacement, batch.labels["displacement"], confidence) * valid
        visible = visibility_loss(visibility, confidence) * valid
        logs["track_loss"] = tracks.sum() / valid.sum()
        logs["visibility_loss"] = visible.sum() / valid.sum()
        return [self._how.track_weight * tracks, self._how.visibility_weight * visible]

    def _signal_terms(self, tokens: Tensor, batch: Batch, logs: dict[str, Tensor]) -> list[Tensor]:
        readout, signal = self._adapter.signal, self._how.signal
        if readout is None or signal is None:
            return []
        losses = signal.loss(readout.read(tokens), batch.labels["signal"])
        logs["signal_loss"] = losses.mean()
        return [self._how.signal_weight * losses]

    def _project_blockwise(self, auxiliary: Tensor, primary: Tensor) -> Tensor:
        sizes: Counter[int] = Counter()
        for layer, factors in self._adapter.lora.factors.items():
            sizes[layer.block] += sum(factor.numel() for factor in factors)
        sections = list(sizes.values())
        return torch.cat(list(map(project, auxiliary.split(sections), primary.split(sections))))
