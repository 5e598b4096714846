"""The settings of `train`. A default of None follows from the model, and is recorded resolved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field

from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.camera.paths import CameraMode
from motiontune.data.layouts.entries import clean_text
from motiontune.errors import InputError
from motiontune.geometry import parse_size
from motiontune.perception.trackers import TRACKERS
from motiontune.settings import PathText, choose
from motiontune.tracks.signals import Signal, find_signal
from motiontune.training.runs.settings import RunSettings
from motiontune.training.stopping import FLOW_LOSS, MOTION_LOSS
from motiontune.workflows.train.presets import (
    PAPER_SETTINGS,
    PRESETS,
    TRACK_WEIGHT,
    VISIBILITY_WEIGHT,
)

_MINIATURE_WIDTH = 512
MOST_STEPS = 400
"""Where a real model stops if its held-out loss is still falling."""

_SizeText = BeforeValidator(
    lambda value: "x".join(map(str, value)) if isinstance(value, tuple | list) else value
)
_Cleaned = BeforeValidator(lambda value: clean_text(value) if isinstance(value, str) else value)


def _preset(name: str) -> str:
    if name == "paper":
        raise ValueError("that is a settings file, so use --config paper")
    return choose("preset", name, PRESETS)


def _size(text: str | None) -> str | None:
    return None if text is None else "{}x{}".format(*parse_size(text))


class TrainSettings(RunSettings):
    preset: Annotated[str, AfterValidator(_preset)] = "motion"
    """motion (learns what moves, and keeps the rest of the model), flow (plain LoRA: learns the
    look too), predict (flow with a track loss), feedback (adds the feedback), full (adds surgery),
    portable (track loss and surgery), or steady (a loss on what changes between frames)."""
    steps: int | None = Field(None, ge=1, le=10**7)
    """Train for exactly this many optimiser steps. Raise it to train a run further. By default,
    training stops when the motion is learned."""
    early_stop: bool | None = None
    """Stop once the held-out loss no longer falls, which needs 4 held-out clips. On by
    default, unless steps is given. With both, steps is the most."""
    preserve: PathText = None
    """A file of prompts that the preset motion must leave unchanged, one on each line. By default
    a general list."""
    camera: CameraMode | None = None
    """What to do if the camera moves: steady removes the move, keep leaves it in, and auto keeps
    only one that is made on purpose. By default auto in the preset motion, and otherwise keep."""
    frames: int | None = None
    """Frames in every window, 4n+1. By default, as many as each clip and max-frames allow."""
    max_frames: int | None = Field(None, ge=1)
    """The longest window. By default, as many as the model and the memory allow."""
    size: Annotated[str | None, _SizeText, AfterValidator(_size)] = None
    """HEIGHTxWIDTH. Clips of another shape get about this area, and smaller ones are enlarged. By
    default max-size decides."""
    max_size: Annotated[str | None, _SizeText, AfterValidator(_size)] = None
    """Like size, but smaller clips keep their own. By default 480x832, or less if the model's own
    size is smaller or the memory is short."""
    buckets: bool = True
    """Keep each clip's aspect ratio. Otherwise crop all to the size."""
    rank: int | None = Field(None, ge=1, le=1024)
    """The LoRA's rank: 8, or the warm start's."""
    feed_forward: bool = False
    """Put the LoRA on the feed-forward layers as well as on attention."""
    lr: float | None = Field(None, gt=0, le=1)
    """The learning rate. By default 0.5 / the model's width, which is 1.6e-4 on the 5B."""
    warmup_steps: int = Field(20, ge=0)
    """Steps over which the learning rate rises from zero."""
    weight_decay: float = Field(0.01, ge=0, le=1)
    """AdamW's weight decay."""
    average: bool = True
    """Keep the average of the weights over the last tenth of the steps, rather than the latest."""
    trigger: Annotated[str | None, _Cleaned] = Field(None, min_length=1, max_length=200)
    """A word for your prompts. It replaces [trigger] in a caption, or else goes before it."""
    batch_size: int | None = Field(None, ge=1, le=2**16)
    """Clips in one step: 4 by default."""
    init: PathText = None
    """A run, a checkpoint or a LoRA file to start from."""
    heldout: int | None = Field(None, ge=0)
    """How many takes to hold out: a take is a clip with its copies, or a group of rows. By default
    about a tenth, and at most 16."""
    evaluated_clips: int | None = Field(None, ge=0)
    """The most held-out clips that are measured during training: 4, or 16 on the built-in model. 0
    measures all."""
    image_share: float | None = Field(None, ge=0, le=1)
    """The share of samples trained as image-to-video: 0.25 where the model takes an image, and 1
    where it needs one."""
    equal_domains: bool = False
    """Draw domains, rather than clips, with equal probability."""
    tracker: Annotated[str, AfterValidator(lambda name: choose("tracker", name, TRACKERS))] = "klt"
    """What makes the track labels."""
    require_tracks: bool = False
    """Drop clips without valid tracks. Otherwise they still train the flow loss."""
    tap: int | None = Field(None, ge=1)
    """How many blocks come before the head. By default half."""
    track_weight: float = Field(TRACK_WEIGHT, ge=0)
    """The weight of the displacement loss."""
    visibility_weight: float = Field(VISIBILITY_WEIGHT, ge=0)
    """The weight of the visibility loss."""
    max_gradient_ratio: float | None = Field(None, ge=0, le=1000)
    """After surgery, shrink the track gradient to at most this share of the flow gradient: 0.25 in
    portable. Otherwise 0, which sets no bound."""
    signal: str | None = None
    """An auxiliary signal of your own, such as depth, by the name that it was registered under."""
    signal_weight: float = Field(TRACK_WEIGHT, ge=0)
    """The weight of that signal's loss."""
    blockwise: bool = False
    """Project gradients within each block, rather than over the whole LoRA."""
    detach_head: bool = False
    """Keep the track losses' gradient out of everything but the head."""
    previews: int | None = Field(None, ge=0, le=16)
    """Prompts to show before and after on the run's page: 2, or 4 on the built-in model."""

    @classmethod
    def gather(cls, config: str | Path | None, overrides: Mapping[str, object]) -> Self:
        """`config` may also be "paper", for the settings of AcrossVAM2.0."""
        chosen = super().gather(PAPER_SETTINGS if config == "paper" else config, overrides)
        # This is settled now, since a resumed run's recorded steps would later look given.
        is_fixed = chosen.steps is not None and chosen.early_stop is None
        return chosen.model_copy(update={"early_stop": False}) if is_fixed else chosen

    def resolve(self, pretrained: Pretrained, start_rank: int | None) -> "ResolvedSettings":
        """With the defaults that follow from the model, and from the warm start's rank."""
        blocks, width = pretrained.dimensions.blocks, pretrained.dimensions.width
        if self.tap is not None and self.tap > blocks:
            raise InputError(f"tap cannot be {self.tap}: this model has {blocks} blocks.")
        if self.rank and start_rank and self.rank < start_rank:
            raise InputError(f"{self.init} has rank {start_rank}. Use --rank {start_rank} or more.")
        miniature, preset = width <= _MINIATURE_WIDTH, PRESETS[self.preset]
        defaults = {
            "steps": 600 if miniature else 1000 if self.early_stop is False else MOST_STEPS,
            "early_stop": True,
            "camera": "auto" if preset.motion_only else "keep",
            "batch_size": 4,
            "previews": 4 if miniature else 2,
            "evaluated_clips": 16 if miniature else 4,
            "rank": start_rank or 8,
            # Adam moves every weight by about lr, so a layer's output moves by lr · width.
            "lr": 0.5 / width,
            "image_share": 1.0 if pretrained.needs_image else 0.25 * pretrained.takes_image,
            "tap": max(blocks // 2, 1),
            "micro_batch_size": 1,
            "max_gradient_ratio": preset.max_gradient_ratio,
        }
        given = {**self.model_dump(exclude_none=True), "model": pretrained.name}
        return ResolvedSettings.parse({**defaults, **given})


class ResolvedSettings(TrainSettings):
    """What `run.json` records."""

    model: str
    steps: int
    early_stop: bool
    camera: CameraMode
    batch_size: int
    micro_batch_size: int
    previews: int
    evaluated_clips: int
    rank: int
    lr: float
    image_share: float
    tap: int
    max_gradient_ratio: float

    @property
    def surgery(self) -> bool:
        """As the preset says. One with no auxiliary loss of its own projects a signal's."""
        preset = PRESETS[self.preset]
        return preset.surgery if preset.track_loss else self.signal is not None

    @property
    def watched_loss(self) -> str:
        """The held-out loss that says when to stop. The other presets learn the look too."""
        return MOTION_LOSS if PRESETS[self.preset].motion_only else FLOW_LOSS

    @property
    def own_signal(self) -> Signal | None:
        return find_signal(self.signal) if self.signal else None

    @property
    def tracked(self) -> bool:
        return PRESETS[self.preset].track_loss or self.require_tracks
