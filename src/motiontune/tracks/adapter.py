"""All that a run trains: the LoRA, and with track supervision the head and the feedback."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor
from torch.nn import Parameter

from motiontune.backbone.checkpoint import Dimensions
from motiontune.backbone.forward import Tap
from motiontune.backbone.lora import Lora
from motiontune.backbone.lora_files import parse_lora
from motiontune.backbone.weights import assign, read_weights_and_metadata, write_weights
from motiontune.errors import InputError
from motiontune.tracks.modules import Feedback, Head

_FACTS = "motiontune.adapter"


class Facts(BaseModel):
    """What the header of a run's weights says about them."""

    format_version: Literal[1] = 1
    step: int
    tap: int
    feedback_share: float


@dataclass(frozen=True)
class Adapter:
    lora: Lora
    head: Head | None = None
    feedback: Feedback | None = None
    after: int = 0
    """How many blocks come before the head and the feedback."""

    @property
    def tap(self) -> Tap | None:
        return None if self.head is None else Tap(self.after, self.feedback)

    @property
    def private(self) -> dict[str, Parameter]:
        """φ: the parameters of the head and the feedback."""
        modules = {"head": self.head, "feedback": self.feedback}
        return {
            name: parameter
            for prefix, module in modules.items()
            if module is not None
            for name, parameter in module.named_parameters(prefix)
        }

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**self.lora.parameters, **self.private}

    def to(self, device: torch.device) -> Self:
        for parameter in self.parameters.values():
            parameter.data = parameter.data.to(device)
        return self

    def write(self, path: Path, step: int, feedback_share: float = 0.0) -> None:
        facts = Facts(step=step, tap=self.after, feedback_share=feedback_share)
        write_weights(path, self.parameters, {_FACTS: facts.model_dump_json()})


def read_adapter(path: Path, dimensions: Dimensions) -> Adapter:
    """The weights of a run, or a LoRA file made by any tool."""
    tensors, header = read_weights_and_metadata(path)
    private = _take_private(tensors)
    lora = parse_lora(tensors, header, dimensions, path)
    if not private:
        return Adapter(lora)
    after = _read_facts(header, path).tap
    if not 1 <= after <= dimensions.blocks:
        raise InputError(f"{path} has its head after block {after}, which this model lacks.")
    feedback = Feedback(dimensions.width) if "feedback.gate" in private else None
    adapter = Adapter(lora, Head(dimensions.width), feedback, after)
    assign(adapter.private, private, path)
    return adapter


def read_lora_of_run(path: Path) -> tuple[dict[str, Tensor], Facts]:
    """The LoRA's tensors alone, which need no model to read."""
    tensors, header = read_weights_and_metadata(path)
    _take_private(tensors)
    return tensors, _read_facts(header, path)


def _take_private(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    names = [name for name in tensors if name.startswith(("head.", "feedback."))]
    return {name: tensors.pop(name) for name in names}


def _read_facts(header: Mapping[str, str], path: Path) -> Facts:
    try:
        return Facts.model_validate_json(header.get(_FACTS, ""))
    except ValidationError as error:
        raise InputError(
            f"{path} lacks the header of a run's weights. Get a whole copy."
        ) from error
