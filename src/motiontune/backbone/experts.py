"""Wan 2.2 A14B is two transformers, one for high noise and one for low. Other models have one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.errors import InputError
from motiontune.storage import digest, file_digest

NAMES = ("high", "low")
PARTS = ("transformer", "transformer_2")
"""diffusers' names for them, in a pipeline and in its folder."""

_WORD = re.compile(r"(?<![A-Za-z])(?:high|low|HIGH|LOW)|High|Low")
_PAIRS = [tuple(map(case, NAMES)) for case in (str.lower, str.upper, str.title)]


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
    """The high- and the low-noise file, by the last such word in the name of either. Or none."""
    words = list(_WORD.finditer(path.name))
    if not words:
        return []
    before, after = path.name[: words[-1].start()], path.name[words[-1].end() :]
    pair = next(pair for pair in _PAIRS if words[-1][0] in pair)
    return [path.with_name(before + word + after) for word in pair]


def require_pair(path: Path) -> list[Path]:
    """Both experts' files, given either."""
    pair = paired_paths(path)
    missing = [other for other in pair if not other.is_file()]
    if missing or not pair:
        fault = f"There is no {missing[0]}" if missing else f"{path} is for one expert"
        raise InputError(
            f"{fault}, and this model has two. Give one of two files whose names differ by "
            "high and low, such as motion_high.safetensors beside motion_low.safetensors."
        )
    return pair


def adapter_digest(path: Path, experts: Sequence[Expert]) -> str:
    """A hash of the weights that `path` puts on these experts, its partner's included."""
    pair = [other for other in paired_paths(path) if len(experts) > 1 and other.is_file()]
    return digest([file_digest(other) for other in pair]) if pair else file_digest(path)
