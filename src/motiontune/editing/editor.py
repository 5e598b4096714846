"""An editor: the adapters and the anchor encoder that `train-editor` trains, and their file."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import Tensor, nn

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.editing import anchors
from motiontune.editing.adapter import CONTEXT_FRAMES, Injections
from motiontune.editing.condition import condition, condition_width
from motiontune.errors import InputError
from motiontune.files.weights import (
    assign,
    read_weights,
    read_weights_and_metadata,
    write_weights,
)
from motiontune.perception.behaviour import centred
from motiontune.perception.readers import BehaviourReader, open_reader
from motiontune.randomness import rng

FORMAT_VERSION = 1
_DESCRIPTION = "motiontune.editor"


class EditorConfig(BaseModel):
    """The settings that an editor's weights were trained with. They are stored in its file."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    reader: str
    reader_frames: int
    reader_side: int
    reader_weights: str
    """The hash of the reader that it was trained with."""
    gate: float
    """The adapters act in the sampling steps that start at this σ or above."""
    rank: int
    centred: bool
    """Whether `K` has its mean over time removed, so that it holds no demonstration's look."""
    anchored: bool
    """Whether `K` holds the anchor, or the compressed features alone."""


class Editor(nn.Module):
    axes: Tensor
    """`(C, c)`: the principal axes that the reader's features are projected on."""

    def __init__(
        self, config: EditorConfig, axes: Tensor, pretrained: Pretrained, seed: int = 0
    ) -> None:
        super().__init__()
        self.config, self._patch = config, pretrained.geometry.patch
        self.register_buffer("axes", axes)
        compressed, sizes = axes.shape[1], pretrained.dimensions
        k_width = condition_width(anchors.WIDTH * config.anchored, compressed)
        b_width = CONTEXT_FRAMES * pretrained.latent_channels * self._patch**2
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng(seed, "editor").integers(2**63)))
            self.adapters = Injections(sizes.blocks, sizes.width, config.rank, k_width, b_width)
            self.anchors = anchors.AnchorEncoder(compressed) if config.anchored else None

    def steer(self, conditions: Conditions, contexts: Tensor, demonstrations: Tensor) -> Conditions:
        """Add to an edit's `conditions` the adapters, which make it follow the demonstrations.

        Args:
            contexts: b, the `source_context` of each source, `(B, h · w, ·)`.
            demonstrations: A reader's features, `(B, S, h, w, C)`.
        """
        frames, height, width = conditions.sources[0].shape[2:]
        with torch.no_grad():
            compressed = demonstrations.float() @ self.axes
            anchor = self.anchors(compressed) if self.anchors else None
            compressed = centred(compressed) if self.config.centred else compressed
            k = condition(anchor, compressed, (frames, height // self._patch, width // self._patch))
        additions = self.adapters(k, contexts)
        return replace(conditions, additions=additions, additions_until=self.config.gate)

    def open_reader(self) -> BehaviourReader:
        config, side = self.config, self.config.reader_side
        reader = open_reader(config.reader, config.reader_frames, (side, side), self.axes.device)
        if reader.fingerprint != config.reader_weights:
            raise InputError(
                f"This editor was trained with other weights of the {config.reader} reader than "
                "are here. Use those, or train it again."
            )
        return reader

    def write(self, path: Path) -> None:
        write_weights(path, self.state_dict(), {_DESCRIPTION: self.config.model_dump_json()})

    @classmethod
    def read(cls, path: Path, pretrained: Pretrained) -> Self:
        tensors, metadata = read_weights_and_metadata(path)
        try:
            config, axes = EditorConfig.model_validate_json(metadata[_DESCRIPTION]), tensors["axes"]
        except (KeyError, ValidationError) as error:
            raise InputError(
                f"{path} is not an editor. Give the folder that `motiontune train-editor` wrote."
            ) from error
        if config.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a later motiontune. Upgrade to open it.")
        editor = cls(config, axes.float(), pretrained)
        assign(editor.state_dict(), tensors, path)
        return editor


def has_learned(path: Path) -> bool:
    """Whether the editor in this file changes anything: W_up is zero until the adapters train."""
    return any(each.any() for name, each in read_weights(path).items() if ".up." in name)
