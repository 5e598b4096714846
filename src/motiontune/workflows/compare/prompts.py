"""What a comparison takes from the settings that a prompt file gives each prompt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from motiontune.backbone.sampling_settings import MAX_SAMPLING_STEPS
from motiontune.evaluation.prompt_files import Prompt
from motiontune.geometry import Geometry
from motiontune.progress import counted
from motiontune.training.runs.base_model import MAX_SEED
from motiontune.workflows.compare.settings import CompareSettings


def fit_prompts(
    prompts: Sequence[Prompt], settings: CompareSettings, geometry: Geometry, notes: list[str]
) -> list[Prompt]:
    """Each prompt with only the settings that apply. Those given to the command win.

    Sizes and lengths are rounded down to what the model takes, as in musubi-tuner. `notes` gains
    what was rounded, and what cannot be used.
    """
    fitted, rounded = [], []
    unused = [key for prompt in prompts for key in prompt.unused]
    for prompt in prompts:
        own = {}
        for name, asked in prompt.settings.items():
            if getattr(settings, "size" if name in ("height", "width") else name) is not None:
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
    """A prompt that is repeated with its seed gives the same video, which is no new evidence."""
    kept: list[Prompt] = []
    for prompt in prompts:
        same = (other.text == prompt.text and other.settings == prompt.settings for other in kept)
        if "seed" not in prompt.settings or not any(same):
            kept.append(prompt)
    if repeats := len(prompts) - len(kept):
        notes.append(f"Left out, for repeating another and its seed: {counted(repeats, 'prompt')}.")
    return kept


def _usable(name: str, value: Any, geometry: Geometry) -> Any:
    """The value to sample with, or None. A single picture has no motion to compare."""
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
