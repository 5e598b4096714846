"""Which LoRA file goes on which of two experts. HIGH+LOW names both files in one argument."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from motiontune.backbone.lora.header import LoraHeader
from motiontune.backbone.wan.partners import NAMES, Evidence, find_clues, find_partner
from motiontune.errors import InputError

_NONE = "none"
_BOTH = re.compile(rf"({_NONE}|.+?\.safetensors)\+({_NONE}|.+\.safetensors)", re.IGNORECASE)


def split_pair(source: str | Path) -> list[Path | None]:
    """The two files of HIGH+LOW, where either may be "none". Empty for any other path."""
    match = _BOTH.fullmatch(str(source))
    if not match or match[1] == match[2] == _NONE or os.access(Path(source).expanduser(), os.F_OK):
        return []
    return [None if name == _NONE else Path(name).expanduser() for name in match.groups()]


def join_pair(files: Sequence[Path | None]) -> Path:
    return Path("+".join(str(file or _NONE) for file in files))


def named_files(source: Path) -> list[Path]:
    """The files that a user named: one, or those of HIGH+LOW."""
    return [file for file in split_pair(source) if file] or [source]


def lora_files(source: Path, experts: int) -> list[Path | None]:
    """A file, or None, for each expert. A file whose tensors name their experts comes alone."""
    if named := split_pair(source):
        if experts == 1:
            raise InputError(
                f"{source} is for two experts, and this model has one. Name its model with --model."
            )
        if [_labelled(file) for file in named] == [1, 0]:
            raise InputError(f"The high-noise file comes first. Give {join_pair(named[::-1])}")
        return named
    header = LoraHeader.read(source)
    return [source] if experts == 1 or header.names_experts else _pair(header)


def describe_files(files: Sequence[Path | None]) -> str:
    """What each of two experts was given, for a user who named only one file."""
    high, low = files
    if high == low:
        return (
            f"{high} names no expert, so it acts on both. For one alone, give "
            f"{join_pair([high, None])} or {join_pair([None, low])}"
        )
    if high and low:
        return f"Using {high} on the high-noise expert, and {low} on the low-noise one."
    return (
        f"{high or low} acts on the {NAMES[high is None]}-noise expert alone. If the other has a "
        "file too, give both as HIGH+LOW."
    )


def _pair(header: LoraHeader) -> list[Path | None]:
    path, trained = header.path, header.trained_expert
    clues = [clue for clue in find_clues(path) if trained in (None, clue.expert)]
    if header.is_ours and (ending := re.search(r"_(high|low)$", path.stem)):
        # `export` added this word, so the others are part of the name that the user chose.
        other = NAMES[1 - NAMES.index(ending[1])]
        name = f"{path.stem[: ending.start()]}_{other}{path.suffix}"
        clues = [clue for clue in clues if clue.swapped[0].name == name]
    pairing = find_partner(path, clues)
    expert = pairing.expert if trained is None else trained
    doubt = pairing.doubt
    if header.is_ours and expert is None and not doubt:
        doubt = f"{path} is for one expert, and this model has two"
    if doubt:
        raise InputError(
            f"{doubt}. Name each expert's file, as HIGH.safetensors+LOW.safetensors. The two may "
            f"be the same file, and {_NONE} leaves an expert as it is."
        )
    if expert is None:
        return [path, path]  # musubi-tuner trains one LoRA on both, and records nothing of that.
    return [pairing.partner, path] if expert else [path, pairing.partner]


def _labelled(file: Path | None) -> int | None:
    clues = find_clues(file) if file else []
    return clues[0].expert if clues and clues[0].evidence <= Evidence.LABEL else None
