"""Wan 2.2 A14B is two transformers, one for high noise and one for low. Other models have one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.backbone.lora.alpha import DIFFUSERS_ENTRY, stated_scales
from motiontune.backbone.lora.header import LoraHeader
from motiontune.backbone.lora.pairs import lora_files
from motiontune.backbone.wan import partners
from motiontune.errors import InputError
from motiontune.files.storage import digest, file_digest

NAMES = partners.NAMES
PARTS = ("transformer", "transformer_2")
"""diffusers' names for the two experts, in a pipeline and in its folder."""


@dataclass(frozen=True)
class Expert:
    """A transformer, which serves the noise levels from `lowest` up to `highest`."""

    part: str = PARTS[0]
    lowest: float = 0.0
    highest: float = 1.0
    file: Path | None = None
    """Its weights, where a single file stands in for those of the pipeline's folder."""


def split_at(boundary: float | None) -> tuple[Expert, ...]:
    """The experts of a pipeline with this `boundary_ratio`, in the order of sampling."""
    if boundary is None:
        return (Expert(),)
    return Expert(PARTS[0], lowest=boundary), Expert(PARTS[1], highest=boundary)


def paired_paths(path: Path) -> list[Path]:
    """The high- and the low-noise file of a model, given either. Empty if it names no expert.

    The other file may not exist.
    """
    clues = partners.find_clues(path)
    found = partners.find_partner(path, clues)
    in_name = [
        clue
        for clue in clues
        if clue.swapped[0].name != path.name and clue.evidence < partners.Evidence.TRACE
    ]
    if found.partner:
        expert, other = found.expert, found.partner
    elif in_name:
        expert, other = in_name[0].expert, in_name[0].swapped[0]
    else:
        return []
    return [other, path] if expert else [path, other]


def require_pair(path: Path) -> list[Path]:
    """Both experts' files of a model, given either."""
    pair = paired_paths(path)
    missing = [other for other in pair if not other.is_file()]
    doubt = partners.find_partner(path, partners.find_clues(path)).doubt
    if missing or doubt or not pair:
        fault = f"There is no {missing[0]}" if missing else doubt or f"{path} is for one expert"
        raise InputError(
            f"{fault}, and this model has two. Give one of two files whose names differ by "
            "high and low, such as wan_high_noise.safetensors beside wan_low_noise.safetensors."
        )
    return pair


def adapter_digest(path: Path, experts: Sequence[Expert]) -> str:
    """A hash of the LoRA files that `path` names for these experts, and of their scales."""
    each = [_lora_digest(file) if file else None for file in lora_files(path, len(experts))]
    return str(each[0]) if len(each) == 1 else digest(each)


def _lora_digest(path: Path) -> str:
    """The file's hash. Its scales are hashed too, unless diffusers' own metadata states them."""
    header = LoraHeader.read(path)
    scales = {} if DIFFUSERS_ENTRY in header.metadata else stated_scales(header)
    return digest([file_digest(path), sorted(scales.items())]) if scales else file_digest(path)
