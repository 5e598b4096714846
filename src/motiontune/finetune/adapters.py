"""All that a run trains: the LoRA, and any modules at a tap between two blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn
from torch.nn import Parameter

from motiontune.backbone.lora.files import parse_lora
from motiontune.backbone.lora.header import RUN_FACTS
from motiontune.backbone.lora.keys import expert_of_key
from motiontune.backbone.lora.layers import Lora
from motiontune.backbone.lora.pairs import describe_files, lora_files, split_pair
from motiontune.backbone.wan.experts import NAMES
from motiontune.backbone.wan.forward import Tap
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.errors import InputError
from motiontune.files.weights import assign, read_weights_and_metadata, write_weights
from motiontune.progress import say_once

_PREFIXES = tuple(f"{name}." for name in NAMES)

ModuleKinds = Mapping[str, Callable[[int], nn.Module] | None]
"""For each name under which a file may store a module, what builds it from the model's width.

None stands for a module that only training reads, and which is not loaded.
"""


class Facts(BaseModel):
    """What the header of a run's weights says about them."""

    format_version: Literal[1] = 1
    step: int
    tap: int
    feedback_share: float
    """Of two experts, the larger."""


class TapResidual(nn.Module):
    """A module whose output is added to the hidden states at the tap. It is linear in `up`."""

    up: Parameter


@dataclass(frozen=True)
class Adapter:
    lora: Lora
    modules: Mapping[str, Any] = field(default_factory=dict)
    """The modules at the tap, by the names that their weights are stored under."""
    after: int = 0
    """How many blocks come before the tap."""

    @property
    def addition(self) -> TapResidual | None:
        """The one module that changes what the model generates. Any others only read the tap."""
        return next((each for each in self.modules.values() if isinstance(each, TapResidual)), None)

    @property
    def tap(self) -> Tap | None:
        return Tap(self.after, self.addition) if self.modules else None

    @property
    def private(self) -> dict[str, Parameter]:
        """φ: the parameters of the modules at the tap."""
        return dict(nn.ModuleDict(self.modules).named_parameters())

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**self.lora.parameters, **self.private}

    def to(self, device: torch.device) -> Self:
        for parameter in self.parameters.values():
            parameter.data = parameter.data.to(device)
        return self

    def scale(self, strength: float) -> None:
        """Multiply what the LoRA adds to each layer, and what is added at the tap."""
        for part in filter(None, (*self.lora.factors.values(), self.addition)):
            part.up.data = strength * part.up.data


@dataclass(frozen=True)
class Adapters:
    """An adapter for each of a model's experts. A run keeps them in one file."""

    each: Sequence[Adapter]

    @property
    def prefixes(self) -> Sequence[str]:
        """What stands before the names of each one's weights."""
        return _PREFIXES if len(self.each) > 1 else [""]

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            prefix + name: parameter
            for prefix, adapter in zip(self.prefixes, self.each, strict=True)
            for name, parameter in adapter.parameters.items()
        }

    def to(self, device: torch.device) -> Self:
        for adapter in self.each:
            adapter.to(device)
        return self

    def write(self, path: Path, step: int, feedback_share: float = 0.0) -> None:
        facts = Facts(step=step, tap=self.each[0].after, feedback_share=feedback_share)
        write_weights(path, self.parameters, {RUN_FACTS: facts.model_dump_json()})


def read_adapters(path: Path, dimensions: Dimensions, experts: int, kinds: ModuleKinds) -> Adapters:
    """The weights of a run, or a LoRA made by any tool. An expert without any gets an empty LoRA.

    For two experts, `path` may be either file of a pair, or HIGH+LOW.
    """
    files = lora_files(path, experts)
    if len(files) == 1:
        return Adapters(_read_file(path, dimensions, experts, kinds))
    each = [
        _read_file(file, dimensions, 1, kinds)[0] if file else Adapter(Lora({})) for file in files
    ]
    if not split_pair(path):
        say_once(describe_files(files))
    return Adapters(each)


def read_loras_of_run(path: Path) -> tuple[list[dict[str, Tensor]], Facts]:
    """The tensors of each expert's LoRA alone, which need no model to read."""
    tensors, header = read_weights_and_metadata(path)
    loras = [
        {name: tensor for name, tensor in group.items() if name.startswith("diffusion_model.")}
        for group in _by_expert(tensors)
    ]
    return loras, _read_facts(header, path)


def _read_file(
    path: Path, dimensions: Dimensions, experts: int, kinds: ModuleKinds
) -> list[Adapter]:
    tensors, header = read_weights_and_metadata(path)
    groups = _by_expert(tensors)
    if len(groups) == 1:
        return [_parse(tensors, header, dimensions, kinds, path)]
    if experts == 1:
        raise InputError(
            f"{path} was trained on two experts, and this model has one. Name its model with "
            "--model, and give this file alone."
        )
    if not all(groups):
        say_once(f"{path} acts on the {NAMES[not groups[0]]}-noise expert alone.")
    return [
        _parse(each, header, dimensions, kinds, path) if each else Adapter(Lora({}))
        for each in groups
    ]


def _parse(
    tensors: dict[str, Tensor],
    header: Mapping[str, str],
    dimensions: Dimensions,
    kinds: ModuleKinds,
    path: Path,
) -> Adapter:
    modules, private = {}, dict[str, Tensor]()
    for name, build in kinds.items():
        own = {key: tensors.pop(key) for key in list(tensors) if key.startswith(f"{name}.")}
        if own and build:
            modules[name] = build(dimensions.width)
            private |= own
    lora = parse_lora(tensors, header, dimensions, path)
    if not modules:
        return Adapter(lora)
    after = _read_facts(header, path).tap
    if not 1 <= after <= dimensions.blocks:
        raise InputError(f"{path} has its head after block {after}, which this model lacks.")
    adapter = Adapter(lora, modules, after)
    assign(adapter.private, private, path)
    return adapter


def _by_expert(tensors: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """Two groups if any name has an expert. The first expert's may then go without one."""
    experts = {name: expert_of_key(name) for name in tensors}
    if all(expert is None for expert in experts.values()):
        return [tensors]
    groups: list[dict[str, Tensor]] = [{}, {}]
    for name, tensor in tensors.items():
        index = experts[name] or 0
        groups[index][name.removeprefix(_PREFIXES[index])] = tensor
    return groups


def _read_facts(header: Mapping[str, str], path: Path) -> Facts:
    try:
        return Facts.model_validate_json(header.get(RUN_FACTS, ""))
    except ValidationError as error:
        raise InputError(
            f"{path} lacks the header of a run's weights. Get a whole copy."
        ) from error
