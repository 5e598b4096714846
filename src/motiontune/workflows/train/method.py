"""All that `train` knows about presets: their adapters, labels, terms and held-out probes.

A new term is a file of its own, a switch in `presets.py`, and an entry in `_terms`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from motiontune.backbone.lora.layers import Lora, target_layers
from motiontune.backbone.wan.pretrained import Dimensions, Pretrained
from motiontune.data.batches import Batch, FixedSamples, TrainingSamples
from motiontune.data.clips import Clip
from motiontune.data.dataset import shortened
from motiontune.data.examples import Examples
from motiontune.data.labellers import Labeller
from motiontune.errors import InputError
from motiontune.finetune.adapters import Adapter, Adapters, read_adapters
from motiontune.finetune.objective import FlowObjective, Term, blockwise_projection
from motiontune.finetune.steadiness import SteadyTerm
from motiontune.finetune.tuned import Tuned
from motiontune.geometry import Geometry
from motiontune.surgery import project
from motiontune.tracks.labels import structure_fault, track_labeller
from motiontune.tracks.modules import TAP_MODULES, Feedback, Head, Readout
from motiontune.tracks.probes import FeedbackShare, heldout_track_errors
from motiontune.tracks.terms import SignalTerm, TrackTerm
from motiontune.training.by_expert import ByExpert
from motiontune.training.memory.arithmetic import Passes
from motiontune.training.objective import Objective, Projection
from motiontune.training.runs.folder import find_weights
from motiontune.workflows.train.presets import PRESETS
from motiontune.workflows.train.settings import ResolvedSettings, TrainSettings

_MOST_NAMED_CLIPS = 10
_MOST_FEEDBACK_CLIPS = 4
_LEVELS = 4
"""How many noise levels `FixedSamples` has for each expert."""


def first_adapters(
    chosen: TrainSettings, pretrained: Pretrained
) -> tuple[ResolvedSettings, Adapters, list[str]]:
    """The resolved settings, the adapters at step 0, and notes for the user.

    The settings are resolved here because the default rank is that of the warm start.
    """
    dimensions, experts = pretrained.dimensions, len(pretrained.experts)
    starts: Sequence[Adapter] = [Adapter(Lora({}))] * experts
    if chosen.init:
        starts = read_adapters(find_weights(chosen.init)[0], dimensions, experts, TAP_MODULES).each
    settings = chosen.resolve(pretrained, max(start.lora.rank for start in starts))
    adapters = [_first_adapter(settings, dimensions, start) for start in starts]
    notes = []
    if starts[0].addition not in (None, adapters[0].addition):
        notes.append(f"The feedback of {settings.init} is left behind: the preset or tap differs.")
    return settings, Adapters(adapters), notes


def labellers(settings: ResolvedSettings, geometry: Geometry) -> list[Labeller]:
    """What makes the labels that the terms need."""
    found = [track_labeller(geometry, settings.tracker)] if settings.tracked else []
    if signal := settings.own_signal:
        found.append(signal.labeller(geometry))
    return found


def clips_to_train_on(
    settings: ResolvedSettings, clips: list[Clip], examples: Examples
) -> tuple[list[Clip], list[str]]:
    """The clips, and notes that name those without valid tracks.

    With `require_tracks`, each window without valid tracks is dropped.
    """
    if not settings.tracked:
        return clips, []
    fate = "is not used" if settings.require_tracks else "trains the flow loss alone"
    kept, notes = [], []
    for clip in clips:
        faults = [structure_fault(examples.labels(window)) for window in clip.windows]
        valid = tuple(w for w, fault in zip(clip.windows, faults, strict=True) if fault is None)
        if valid:
            kept.append(replace(clip, windows=valid))
        else:
            notes.append(f"{clip.name} {fate}: {faults[0]}.")
    notes = shortened(notes, _MOST_NAMED_CLIPS)
    if settings.require_tracks and not kept:
        remedy = "No clip has valid tracks. Train with --no-require-tracks."
        raise InputError("\n".join([*notes, remedy]))
    return (kept if settings.require_tracks else clips), notes


def objective(
    settings: ResolvedSettings, adapters: Adapters, clips: Sequence[Clip], examples: Examples
) -> Objective[Batch]:
    """What trains `adapters` on `clips`. Train it within `Tuned.applied`."""
    samples = TrainingSamples(
        clips,
        examples,
        settings.micro_batch_size,
        seed=settings.seed,
        image_share=settings.image_share,
        equal_domains=settings.equal_domains,
        batch_size=settings.batch_size,
    )
    experts = examples.pipeline.load_experts()
    each = [
        FlowObjective(model, own, samples, _terms(settings, own), _surgery(settings, own))
        for model, own in zip(experts.models, adapters.each, strict=True)
    ]
    return ByExpert(dict(zip(adapters.prefixes, each, strict=True)), experts.bring)


def extra_passes(settings: ResolvedSettings) -> Passes:
    """What a sample costs in this preset, beyond what it costs a plain LoRA."""
    preset = PRESETS[settings.preset]
    second_gradient_blocks = settings.tap if settings.surgery else 0
    return Passes(second_gradient_blocks, preset.frozen_passes, preset.trained_passes)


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
            "heldout_loss": fmean(losses.flow),
            "heldout_motion_loss": fmean(losses.motion),
            **heldout_track_errors(self._tuned, self._heldout),
        }

    def feedback_share(self) -> float:
        """The share of the run's effect that a plain LoRA would lose, at the worst expert."""
        load = self._tuned.pipeline.load_transformer
        return max((own.measure(load(own.samples.expert)) for own in self._shares), default=0.0)


def _first_adapter(settings: ResolvedSettings, dimensions: Dimensions, start: Adapter) -> Adapter:
    """A new adapter. It keeps the LoRA of `start`, and any module that fits the preset and tap."""
    preset, width = PRESETS[settings.preset], dimensions.width
    kept = start.modules if start.after == settings.tap else {}
    modules = {}
    if preset.track_loss:
        modules["head"] = kept.get("head") or Head(width)
    if preset.feedback:
        modules["feedback"] = kept.get("feedback") or Feedback(width, settings.seed)
    if signal := settings.own_signal:
        modules["signal"] = Readout(width, signal.channels)
    layers = target_layers(dimensions, settings.feed_forward)
    lora = Lora.fresh(dimensions, layers, settings.rank, settings.seed, start.lora)
    return Adapter(lora, modules, settings.tap)


def _terms(settings: ResolvedSettings, adapter: Adapter) -> list[Term]:
    preset, modules, detached = PRESETS[settings.preset], adapter.modules, settings.detach_head
    terms: list[Term] = []
    if preset.steady:
        terms.append(SteadyTerm())
    if preset.track_loss:
        weights = settings.track_weight, settings.visibility_weight
        terms.append(TrackTerm(modules["head"], *weights, modules.get("feedback"), detached))
    if signal := settings.own_signal:
        terms.append(SignalTerm(signal, modules["signal"], settings.signal_weight, detached))
    return terms


def _surgery(settings: ResolvedSettings, adapter: Adapter) -> Projection | None:
    if not settings.surgery:
        return None
    bounded = partial(project, cap=settings.max_gradient_ratio or None)
    return blockwise_projection(adapter.lora, bounded) if settings.blockwise else bounded
