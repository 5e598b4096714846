"""All that `train` knows about presets: their adapters, clips, labels and terms.

A new term is a file of its own, a switch in `presets.py`, and an entry in `_terms`.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

from motiontune.backbone.lora.layers import Lora, target_layers
from motiontune.backbone.wan.pretrained import Dimensions, Pretrained
from motiontune.data.batches import Batch, TrainingSamples
from motiontune.data.camera.steadying import steadied
from motiontune.data.clips import Clip
from motiontune.data.dataset import shortened
from motiontune.data.examples import Examples
from motiontune.data.labellers import Labeller
from motiontune.data.moving import moving_labeller
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.finetune.adapters import Adapter, Adapters, read_adapters
from motiontune.finetune.motion import MotionTerm
from motiontune.finetune.objective import FlowObjective, Term, blockwise_projection
from motiontune.finetune.steadiness import SteadyTerm
from motiontune.geometry import Geometry
from motiontune.surgery import project
from motiontune.tracks.labels import structure_fault, track_labeller
from motiontune.tracks.modules import TAP_MODULES, Feedback, Head, Readout
from motiontune.tracks.terms import SignalTerm, TrackTerm
from motiontune.training.by_expert import ByExpert
from motiontune.training.memory.arithmetic import Passes
from motiontune.training.objective import Objective, Projection
from motiontune.training.runs.folder import find_weights
from motiontune.workflows.train.preserving import preserving_captions
from motiontune.workflows.train.presets import PRESETS
from motiontune.workflows.train.settings import ResolvedSettings, TrainSettings

_MOST_NAMED_CLIPS = 10
_TRACK_SETTINGS = (
    *("tracker", "tap", "track_weight", "visibility_weight", "max_gradient_ratio"),
    *("blockwise", "detach_head"),
)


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


def teaching_clips(settings: TrainSettings, clips: Sequence[Clip]) -> list[Clip]:
    """Those that the preset can learn from. `motion` leaves pictures out."""
    takes_pictures = not PRESETS[settings.preset].motion_only
    return [clip for clip in clips if takes_pictures or clip.is_video]


def preset_notes(chosen: TrainSettings, training: Sequence[Clip]) -> list[str]:
    """What the user should know about `motion`. A set of nothing but pictures is refused."""
    if not PRESETS[chosen.preset].motion_only:
        return []
    if not teaching_clips(chosen, training):
        raise InputError(
            "There are only pictures to train on, and they teach the preset motion nothing. To "
            "learn their look, use --preset flow."
        )
    notes = [
        "The preset motion learns only what moves, so a picture teaches it nothing. To learn the "
        "look as well, use --preset flow."
    ]
    is_default = "preset" not in chosen.model_fields_set
    if is_default and not chosen.signal and chosen.model_fields_set.intersection(_TRACK_SETTINGS):
        notes.append(
            "It has no track loss to apply your settings to. For one, use --preset portable."
        )
    return notes


def filmed_for(settings: ResolvedSettings, clips: list[Clip]) -> tuple[list[Clip], list[str]]:
    """The clips, steadied as `camera` asks, and notes. `motion` must know of a kept move too."""
    if settings.camera == "keep" and not PRESETS[settings.preset].motion_only:
        return clips, []
    return steadied(clips, Cache(), settings.camera)


def other_captions(
    settings: ResolvedSettings, pretrained: Pretrained, clips: Sequence[Clip]
) -> list[str]:
    """The captions of the preserving samples, if the preset has any."""
    if not PRESETS[settings.preset].motion_only:
        return []
    return preserving_captions(settings.preserve, pretrained, clips)


def labellers(settings: ResolvedSettings, geometry: Geometry) -> list[Labeller]:
    """What makes the labels that the terms need."""
    found = [track_labeller(geometry, settings.tracker)] if settings.tracked else []
    if PRESETS[settings.preset].motion_only:
        found.append(moving_labeller(geometry))
    if signal := settings.own_signal:
        found.append(signal.labeller(geometry))
    return found


def clips_to_train_on(
    settings: ResolvedSettings, clips: list[Clip], examples: Examples
) -> tuple[list[Clip], list[str]]:
    """The clips, and notes that name those without valid tracks.

    With `require_tracks`, each window without valid tracks is dropped.
    """
    clips = teaching_clips(settings, clips)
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
    settings: ResolvedSettings,
    adapters: Adapters,
    clips: Sequence[Clip],
    examples: Examples,
    preserved: Sequence[str] = (),
) -> Objective[Batch]:
    """What trains `adapters`, which are as at step 0, on `clips`. Use it within `Tuned.applied`."""
    samples = TrainingSamples(
        clips,
        examples,
        settings.micro_batch_size,
        seed=settings.seed,
        image_share=settings.image_share,
        equal_domains=settings.equal_domains,
        batch_size=settings.batch_size,
        preserved=preserved,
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
    return Passes(second_gradient_blocks, preset.frozen_passes)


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
    if preset.motion_only:
        terms.append(MotionTerm(deepcopy(adapter.lora) if settings.init else None))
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
