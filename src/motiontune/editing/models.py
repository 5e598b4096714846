"""Choosing the models of an edit. This module does not import torch."""

from pathlib import Path

from motiontune.backbone.wan.pretrained import (
    BERNINI,
    BUILTIN,
    Editing,
    Pretrained,
    builtin_model,
    open_pretrained,
)
from motiontune.errors import InputError
from motiontune.training.runs.folder import LAST


def open_editing_model(model: str | Path | None) -> Pretrained:
    pretrained = open_pretrained(model, real=BERNINI)
    require_editing(pretrained)
    return pretrained


def require_editing(pretrained: Pretrained) -> Editing:
    if pretrained.editing is None:
        raise InputError(
            f"{pretrained.name} was not trained to read a source video, so it cannot edit one. "
            f"Use --model {BERNINI}."
        )
    return pretrained.editing


def shipped_editor(pretrained: Pretrained) -> Path:
    if pretrained.name != BUILTIN:
        name = pretrained.name.partition("@")[0]
        raise InputError(
            f"No editor comes with {name}: you must train one, with `motiontune train-editor PAIRS "
            f"--model {name} --out RUN`, and give it with --run. Or use --frozen for the model's "
            "own edit, which mostly replays the source's motion."
        )
    return builtin_model() / "editor" / LAST
