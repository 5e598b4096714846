"""The settings for sampling a video, checked against the model without importing torch."""

from collections.abc import Iterator

from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.errors import InputError
from motiontune.geometry import Size, parse_size
from motiontune.progress import say_once

MAX_SAMPLING_STEPS = 1000
_WIDTH_OF_14B, _LARGEST_OF_14B = 5120, (720, 1280)
"""Wan's 14B transformers were also trained at 720p, though their default size is smaller."""
_AREA_SLACK = 1.1
"""A size counts as larger than the model's only if its area is over this many times as large."""


def sampling_settings(
    pretrained: Pretrained, size: str | Size | None = None, **changes: object
) -> SamplingDefaults:
    """The model's defaults with each change that is not None, checked against the model."""
    if size is not None:
        changes["height"], changes["width"] = size if isinstance(size, tuple) else parse_size(size)
    given = {name: value for name, value in changes.items() if value is not None}
    if "low_guidance" in given and len(pretrained.experts) == 1:
        raise InputError(f"{pretrained.name} has no low-noise expert. Use --guidance alone.")
    if "guidance" in given:  # As in diffusers, it then applies to both experts.
        given.setdefault("low_guidance", None)
    sampling = SamplingDefaults.parse({**pretrained.defaults.model_dump(), **given})
    pretrained.geometry.check_frames(sampling.frames)
    pretrained.geometry.check_size(sampling.size)
    if not 1 <= sampling.steps <= MAX_SAMPLING_STEPS:
        raise InputError(f"steps cannot be {sampling.steps}: use 1 to {MAX_SAMPLING_STEPS}.")
    if (weakest := min(sampling.guidance, sampling.low_guidance or 0)) < 0:
        raise InputError(f"guidance cannot be {weakest}: use 1 for none, or more.")
    say_once(*_past_training(pretrained, sampling))
    return sampling


def _past_training(pretrained: Pretrained, sampling: SamplingDefaults) -> Iterator[str]:
    """Warnings that the video is longer or larger than those that the model was trained on."""
    own, name = pretrained.defaults, f"The model {pretrained.title}"
    height, width = _LARGEST_OF_14B if pretrained.dimensions.width == _WIDTH_OF_14B else own.size
    if sampling.frames > own.frames:
        yield (
            f"{name} was trained on up to {own.frames} frames. "
            "Past that limit, motion tends to repeat or fall apart."
        )
    if sampling.height * sampling.width > _AREA_SLACK * height * width:
        yield (
            f"{name} was trained on sizes up to about {height}x{width}. "
            "Past that limit, subjects tend to repeat or deform."
        )
