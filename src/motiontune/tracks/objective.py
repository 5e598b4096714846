"""Flow matching with track supervision, as an objective for the training loop."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from motiontune.backbone.forward import Prediction, Tap, Transformer, forward, read_text
from motiontune.backbone.image_channels import beside
from motiontune.data.batches import Batch, TrainingSamples
from motiontune.flow import add_noise, flow_loss
from motiontune.surgery import project
from motiontune.tape import Tape
from motiontune.tracks.adapter import Adapter
from motiontune.tracks.losses import track_loss, visibility_loss
from motiontune.tracks.steadiness import steady_loss, velocity_apart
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

    track_weight: float = 0.10
    visibility_weight: float = 0.05
    surgery: bool = True
    blockwise: bool = False
    """Project within each block, rather than over the whole LoRA at once."""
    detach_head: bool = False
    """Train the head alone on L_str."""
    steady: bool = False
    """Train the loss of `steadiness.py` in place of both L_flow and L_str."""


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
        head, feedback, how = self._adapter.head, self._adapter.feedback, self._how
        if how.steady:
            return self._steady_losses(batch, tape)
        prediction, flow = predict(self._model, batch, self._adapter.tap, tape)
        logs = {"flow_loss": flow.mean()}
        if feedback is not None:
            logs["gate"] = feedback.gate.tanh()
        valid = batch.labels.get("valid")
        tracked = valid is not None and batch.host_labels.get("valid", valid).any()
        if head is None or prediction.tapped is None or valid is None or not tracked:
            return Losses(logs["flow_loss"], logs=logs)

        tokens = prediction.tapped[:, :-1]  # the last latent frame has no target
        displacement, visibility = head(tokens.detach() if how.detach_head else tokens)
        confidence = batch.labels["confidence"]
        tracks = track_loss(displacement, batch.labels["displacement"], confidence) * valid
        visible = visibility_loss(visibility, confidence) * valid
        logs["track_loss"] = tracks.sum() / valid.sum()
        logs["visibility_loss"] = visible.sum() / valid.sum()
        structure = how.track_weight * tracks + how.visibility_weight * visible
        return Losses(logs["flow_loss"], structure.mean(), logs)

    def _steady_losses(self, batch: Batch, tape: Tape) -> Losses:
        # First, so that this pass never has to fit beside the other's activations.
        apart = velocity_apart(self._model, _noised(batch), batch.sigma, batch.texts)
        prediction, flow = predict(self._model, batch, None, tape)
        target = batch.noise - batch.latents
        loss = steady_loss(prediction.velocity, target, apart, batch.sigma).mean()
        return Losses(loss, logs={"flow_loss": flow.mean(), "steady_loss": loss})

    def _project_blockwise(self, auxiliary: Tensor, primary: Tensor) -> Tensor:
        sizes: Counter[int] = Counter()
        for layer, factors in self._adapter.lora.factors.items():
            sizes[layer.block] += sum(factor.numel() for factor in factors)
        sections = list(sizes.values())
        return torch.cat(list(map(project, auxiliary.split(sections), primary.split(sections))))
