"""What is measured while a LoRA trains, and how many passes that takes."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from motiontune.data.batches import FixedSamples
from motiontune.data.clips import Clip
from motiontune.finetune.tuned import Tuned
from motiontune.geometry import evenly_spaced
from motiontune.tracks.probes import FeedbackShare, heldout_track_errors
from motiontune.training.stopping import FLOW_LOSS, MOTION_LOSS
from motiontune.workflows.train.method import teaching_clips
from motiontune.workflows.train.presets import PRESETS
from motiontune.workflows.train.settings import ResolvedSettings

_MOST_FEEDBACK_CLIPS = 4
_LEVELS = 4
"""How many noise levels `FixedSamples` has for each expert."""


def evaluated_clips(heldout: Sequence[Clip], settings: ResolvedSettings) -> list[Clip]:
    heldout = teaching_clips(settings, heldout)
    count = min(len(heldout), settings.evaluated_clips or len(heldout))
    return [heldout[place] for place in evenly_spaced(len(heldout), count)]


def heldout_passes(settings: ResolvedSettings, experts: int) -> int:
    """How many forward passes `Probes.heldout` makes over each clip."""
    return experts * _LEVELS + PRESETS[settings.preset].track_loss


def feedback_passes(settings: ResolvedSettings, experts: int, saves: int) -> int:
    """How many forward passes `Probes.feedback_share` makes over each of its clips, in a run."""
    return experts * _LEVELS * (1 + 2 * saves) if PRESETS[settings.preset].feedback else 0


def feedback_clips(shown: Sequence[Clip], micro_batch_size: int) -> Sequence[Clip]:
    return shown[: min(_MOST_FEEDBACK_CLIPS, micro_batch_size)]


class Probes:
    """The measurements of a model while it trains.

    Args:
        heldout: The held-out clips. There may be none.
        shown: The clips on which to measure the feedback's share.
    """

    def __init__(self, tuned: Tuned, heldout: FixedSamples, shown: Sequence[Clip]) -> None:
        self._tuned, self._heldout = tuned, heldout
        few = feedback_clips(shown, heldout.micro_batch_size)
        self._shares = [
            FeedbackShare(adapter, replace(heldout, clips=few, expert=expert))
            for expert, adapter in enumerate(tuned.each)
            if adapter.addition
        ]
        self.has_feedback = bool(self._shares)

    def heldout(self) -> dict[str, float]:
        """The held-out losses and, with a head, its errors, under their names in the log."""
        if not self._heldout.clips:
            return {}
        losses = self._tuned.clip_losses(self._heldout)
        return {
            FLOW_LOSS: fmean(losses.flow),
            MOTION_LOSS: fmean(losses.motion),
            **heldout_track_errors(self._tuned, self._heldout),
        }

    def feedback_share(self) -> float:
        """The share of the run's effect that a plain LoRA would lose, at the worst expert."""
        load = self._tuned.pipeline.load_transformer
        return max((own.measure(load(own.samples.expert)) for own in self._shares), default=0.0)
