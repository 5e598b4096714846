"""The sides of a comparison: runs, checkpoints, LoRA files, folders of videos and the base."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from motiontune.backbone.lora.pairs import join_pair, named_files, split_pair
from motiontune.errors import InputError
from motiontune.evaluation.comparison.table import REFERENCE
from motiontune.evaluation.prompts import distinct
from motiontune.files.storage import absolute_path
from motiontune.progress import say
from motiontune.training.runs.folder import (
    Run,
    find_run,
    find_weights,
    learned_fps,
    learned_trigger,
    lora_in,
)
from motiontune.video import find_videos

BASE = "base"


@dataclass(frozen=True)
class Side:
    """One model or one folder. Sides of the same name are the training seeds of one variant."""

    name: str
    seed: int = 0
    weights: Path | None = None
    run: Run | None = None
    videos: Mapping[str, Path] | None = None
    """A folder's videos, by relative path without the suffix."""

    @property
    def is_model(self) -> bool:
        return self.videos is None

    @property
    def is_base(self) -> bool:
        return self.is_model and self.weights is None

    @property
    def fps(self) -> float | None:
        """The frame rate that a run or its export was trained at."""
        return learned_fps(self.weights, self.run) if self.weights else None

    @property
    def trigger(self) -> str | None:
        return learned_trigger(self.weights, self.run) if self.weights else None


def open_sides(given: Sequence[str | Path], seed: int | None, checkpoints: bool) -> list[Side]:
    """The control and the contenders, each with a name of its own and all with one seed."""
    paths = [None if source == BASE else _absolute(source) for source in given]
    sides = [Side(BASE) if path is None else _open(path) for path in paths]
    if None in paths and Path(BASE).is_dir():
        if all(side.is_base or not side.is_model for side in sides):
            say(f"Using the folder ./{BASE}. Rename it to compare with the base model instead.")
            return open_sides([Path(source) for source in given], seed, checkpoints)
        say(f"Using the base model. For the folder of that name, write ./{BASE}")
    if checkpoints:
        paths = [paths[0], *(path for side in sides[1:] for path in _checkpoints(side))]
        sides = [sides[0], *(_open(path) for path in paths[1:] if path)]

    names = [side.name for side in sides]
    for index, (side, path) in enumerate(zip(sides, paths, strict=True)):
        if path and sum(other.name == side.name for other in sides) > 1:
            owner = side.run.folder if side.run and path.is_file() else named_files(path)[0].parent
            names[index] = f"{owner.name}/{side.name}"
    if seed is None:
        seed = next((side.run.record.settings["seed"] for side in sides if side.run), 0)
    names = distinct(names, taken=[REFERENCE])
    return [replace(side, name=name, seed=seed) for side, name in zip(sides, names, strict=True)]


def shared_trigger(sides: Sequence[Side]) -> str | None:
    """The first trigger word that any side has, since every side gets the same prompts."""
    return next(filter(None, (side.trigger for side in sides)), None)


def by_relative_path(folder: Path, videos: Sequence[Path]) -> dict[str, Path]:
    """`videos` by relative path without the suffix, so that `a.webm` matches `a.mp4`."""
    stems = (Path(os.path.relpath(path, folder)).with_suffix("").as_posix() for path in videos)
    return dict(zip(distinct(stems), videos, strict=True))


def _absolute(source: str | Path) -> Path:
    """The absolute path. Links are not resolved, since a side is named after what was typed."""
    if pair := split_pair(source):
        return join_pair([file and _absolute(file) for file in pair])
    return absolute_path(Path(source).expanduser())


def _open(path: Path) -> Side:
    if pair := split_pair(path):
        name = join_pair([file and Path(file.stem) for file in pair]).name
        return Side(name, weights=find_weights(path)[0])
    if run := find_run(path):
        return Side(path.name if path.is_dir() else path.stem, weights=run.weights, run=run)
    if path.is_file() and path.suffix.lower() == ".safetensors":
        return Side(path.stem, weights=path)
    if path.is_dir() and (videos := find_videos(path)):
        return Side(path.name, videos=by_relative_path(path, videos))
    if lora := lora_in(path):
        return Side(path.name, weights=lora)
    fault = (
        "holds no video" if path.is_dir() else "is a file" if path.exists() else "does not exist"
    )
    raise InputError(
        f"{path} {fault}. Each side is a run, a .safetensors LoRA, a folder of videos or {BASE}."
    )


def _checkpoints(side: Side) -> list[Path]:
    if found := side.run.checkpoints() if side.run else []:
        return found
    raise InputError(f"{side.name} has no checkpoints. Give a run, or drop --checkpoints.")
