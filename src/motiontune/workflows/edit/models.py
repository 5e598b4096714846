"""Which models an edit uses. It is quick, and needs no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from motiontune.backbone.wan.pretrained import (
    BERNINI,
    BUILTIN,
    Checkpoint,
    Editing,
    builtin_model,
    open_checkpoint,
)
from motiontune.errors import InputError
from motiontune.training.runs.folder import LAST

if TYPE_CHECKING:
    import torch

    from motiontune.perception.language import VisionLanguageModel


def open_editing_model(model: str | Path | None) -> Checkpoint:
    checkpoint = open_checkpoint(model, real=BERNINI)
    require_editing(checkpoint)
    return checkpoint


def require_editing(checkpoint: Checkpoint) -> Editing:
    if checkpoint.editing is None:
        raise InputError(
            f"{checkpoint.name} was not trained to read a source video, so it cannot edit one. "
            f"Use --model {BERNINI}."
        )
    return checkpoint.editing


def shipped_editor(checkpoint: Checkpoint) -> Path:
    if checkpoint.name != BUILTIN:
        name = checkpoint.name.partition("@")[0]
        raise InputError(
            f"No editor comes with {name}: you must train one, with `motiontune train-editor PAIRS "
            f"--model {name} --out RUN`, and give it with --run. Or use --frozen for the model's "
            "own edit, which mostly replays the source's motion."
        )
    return builtin_model() / "editor" / LAST


def choose_rewriter(
    name: str | Path | None, checkpoint: Checkpoint, device: "torch.device"
) -> "VisionLanguageModel | None":
    """The named model, or the default one. None is the built-in model's template."""
    from motiontune.perception.language import DEFAULT_MODEL, VisionLanguageModel

    if name is None and checkpoint.name == BUILTIN:
        return None
    return VisionLanguageModel(name or DEFAULT_MODEL, device)
