"""What a LoRA file says about itself, read without its weights and without torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open

from motiontune.backbone.lora.keys import expert_of_key
from motiontune.errors import InputError
from motiontune.files.storage import reading

RUN_FACTS = "motiontune.adapter"
"""The entry that the header of a run's own weights has."""

_BOUNDARIES = range(800, 951)
"""The timesteps at which trainers divide the experts. Wan's own are 875 and 900."""


@dataclass(frozen=True)
class LoraHeader:
    path: Path
    metadata: Mapping[str, str]
    shapes: Mapping[str, Sequence[int]]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with reading(path), safe_open(path, framework="numpy") as file:
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
                return cls(path, file.metadata() or {}, shapes)
        except SafetensorError as error:
            raise InputError(
                f"{path} is damaged, or is not a safetensors file ({error}). Get a whole copy; "
                "convert .pt and .ckpt files first."
            ) from error

    @property
    def is_ours(self) -> bool:
        """Whether this is an export, or a run's own weights."""
        return self.metadata.get("software") == "motiontune" or RUN_FACTS in self.metadata

    @property
    def fps(self) -> float | None:
        """The rate that an export's run learned."""
        stated = self.metadata.get("fps", "")
        if self.is_ours and re.fullmatch(r"\d{1,4}(\.\d+)?", stated):
            return float(stated) or None
        return None

    @property
    def trigger(self) -> str | None:
        return self.metadata.get("modelspec.trigger_phrase") or None

    @property
    def names_experts(self) -> bool:
        """Whether the tensors' own names say which expert each belongs to."""
        return any(expert_of_key(name) is not None for name in self.shapes)

    @property
    def trained_expert(self) -> int | None:
        """The one expert whose timesteps musubi-tuner recorded that it trained on, if any."""
        stated = self.metadata.get("modelspec.timestep_range", "")
        if not (match := re.fullmatch(r"(\d{1,4}),(\d{1,4})", stated)):
            return None
        if int(match[1]) in _BOUNDARIES:
            return 0
        return 1 if int(match[2]) in _BOUNDARIES else None
