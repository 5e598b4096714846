"""The auxiliary terms that supervise the tokens at the tap: tracks, and a user's own signal."""

from dataclasses import dataclass

from torch import Tensor

from motiontune.finetune.objective import ClipLosses, Term, TrainingPass
from motiontune.tracks.losses import track_loss, visibility_loss
from motiontune.tracks.modules import Feedback, Head, Readout
from motiontune.tracks.signals import Signal


@dataclass(frozen=True)
class TrackTerm(Term):
    """L_str = track_weight · L_trk + visibility_weight · L_vis, on the clips with valid tracks."""

    head: Head
    track_weight: float
    visibility_weight: float
    feedback: Feedback | None = None
    """Its gate is logged."""
    detached: bool = False
    """Whether L_str trains the head alone."""

    def apply(self, losses: ClipLosses, trained: TrainingPass, prepared: dict[str, Tensor]) -> None:
        if self.feedback is not None:
            losses.logs["gate"] = self.feedback.gate.tanh()
        labels = trained.batch.labels
        valid, confidence = labels["valid"], labels["confidence"]
        if not trained.batch.host_labels.get("valid", valid).any():
            return
        tokens = _tapped(trained, self.detached)[:, :-1]  # the last latent frame has no target
        displacement, visibility = self.head(tokens)
        tracks = track_loss(displacement, labels["displacement"], confidence) * valid
        visible = visibility_loss(visibility, confidence) * valid
        losses.logs["track_loss"] = tracks.sum() / valid.sum()
        losses.logs["visibility_loss"] = visible.sum() / valid.sum()
        losses.auxiliary += [self.track_weight * tracks, self.visibility_weight * visible]


@dataclass(frozen=True)
class SignalTerm(Term):
    """The signal's own loss, between its labels and what `readout` predicts."""

    signal: Signal
    readout: Readout
    weight: float
    detached: bool = False
    """Whether the loss trains the readout alone."""

    def apply(self, losses: ClipLosses, trained: TrainingPass, prepared: dict[str, Tensor]) -> None:
        predicted = self.readout.read(_tapped(trained, self.detached))
        loss = self.signal.loss(predicted, trained.batch.labels["signal"])
        losses.logs["signal_loss"] = loss.mean()
        losses.auxiliary.append(self.weight * loss)


def _tapped(trained: TrainingPass, detached: bool) -> Tensor:
    tokens = trained.prediction.tapped
    assert tokens is not None
    return tokens.detach() if detached else tokens
