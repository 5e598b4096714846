"""Fitting the settings in a prompt file to the model and to the command's own flags."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from motiontune.backbone.sampling_settings import MAX_SAMPLING_STEPS
from motiontune.evaluation.prompt_files import Prompt
from motiontune.geometry import Geometry
from motiontune.settings import MAX_SEED


def fit_prompts(
    prompts: Sequence[Prompt], flags: Container[str], geometry: Geometry, notes: list[str]
) -> list[Prompt]:
    """Each prompt with only the settings that apply. The `flags` that were given override them.

    Sizes and lengths are rounded down to what the model takes, as in musubi-tuner. `notes` gains
    what was rounded, and what cannot be used.
    """
    fitted, rounded = [], []
    unused = [key for prompt in prompts for key in prompt.unused]
    for prompt in prompts:
        own = {}
        for name, asked in prompt.settings.items():
            if ("size" if name in ("height", "width") else name) in flags:
                continue
            if (value := _usable(name, asked, geometry)) is None:
                unused.append(f"{name} {asked}")
                continue
            if value != asked:
                rounded.append(f"{name} {asked} to {value}")
            own[name] = value
        fitted.append(replace(prompt, settings=own))
    if rounded:
        notes.append(f"The prompts' settings are rounded for this model: {_listed(rounded)}.")
    if unused:
        notes.append(f"These settings of the prompts cannot be used: {_listed(unused)}.")
    return fitted


def without_repeats(prompts: Sequence[Prompt], notes: list[str]) -> list[Prompt]:
    """Drop a prompt that repeats another with the same seed, since it would give the same video."""
    kept: list[Prompt] = []
    for prompt in prompts:
        same = (other.text == prompt.text and other.settings == prompt.settings for other in kept)
        if "seed" not in prompt.settings or not any(same):
            kept.append(prompt)
    if repeats := len(prompts) - len(kept):
        notes.append(f"Prompts that repeat another with the same seed are left out: {repeats}.")
    return kept


def _usable(name: str, value: Any, geometry: Geometry) -> Any:
    """The value, rounded for the model, or None if it cannot be used. One frame has no motion."""
    match name:
        case "height" | "width":
            side = value - value % geometry.token_width
            return side if 0 < side <= geometry.max_side else None
        case "frames":
            frames = geometry.floor_frames(value)
            return frames if 1 < frames <= geometry.max_frames else None
        case "steps":
            return value if 1 <= value <= MAX_SAMPLING_STEPS else None
        case "seed":
            return value if value <= MAX_SEED else None
    return value


def _listed(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names))[:300]
