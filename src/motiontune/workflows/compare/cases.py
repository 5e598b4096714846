"""A case is one prompt, for which every side of a comparison should have one video."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from motiontune.data.clips import Clip
from motiontune.data.windows import Window
from motiontune.errors import InputError
from motiontune.evaluation.comparison.matching import MatchedVideo
from motiontune.evaluation.prompt_files import Prompt
from motiontune.evaluation.prompts import distinct, prompt_beside
from motiontune.progress import counted
from motiontune.workflows.compare.sides import Side


@dataclass(frozen=True)
class Case:
    prompt: str
    """Its name in the table: the caption, or the relative path of a folder's video."""
    caption: str
    domain: str = ""
    clip: Clip | None = None
    """The real clip with this caption, which gives the shape and any first frame."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The sampling settings that its prompt file gives it. Every side uses them."""
    draw: int = 0
    """Which draw of noise its clip's losses are measured under."""

    @property
    def window(self) -> Window | None:
        return self.clip.middle_window if self.clip else None

    def video(self, side: Side, path: Path, sampling_seed: int | None = None) -> MatchedVideo:
        seed = str(side.seed)
        return MatchedVideo(side.name, seed, self.prompt, self.caption, path, sampling_seed)


def cases_of_prompts(prompts: Sequence[Prompt]) -> list[Case]:
    names = distinct(prompt.text for prompt in prompts)
    return [
        Case(name, p.text, p.domain, settings=p.settings)
        for name, p in zip(names, prompts, strict=True)
    ]


def cases_of_clips(clips: Sequence[Clip]) -> list[Case]:
    names = distinct(clip.caption for clip in clips)
    return [Case(name, c.caption, c.domain, c) for name, c in zip(names, clips, strict=True)]


def redrawn(cases: Sequence[Case], draws: int) -> list[Case]:
    """Every case under that many draws of noise, with the names that `table.DRAW` matches."""
    again = (
        replace(case, prompt=f"{case.prompt} [draw {draw + 1}]", draw=draw)
        for draw in range(1, draws)
        for case in cases
    )
    return [*cases, *again]


def cases_of_folders(
    sides: Sequence[Side], prompts: Sequence[Prompt], notes: list[str]
) -> list[Case]:
    """A case for each video. Its first sub-folder is its domain."""
    folders = [side.videos for side in sides if side.videos]
    if any(folder.keys().isdisjoint(folders[0]) for folder in folders):
        examples = " and ".join(next(iter(folder)) for folder in folders)
        raise InputError(
            f"The folders have no video in common: they begin with {examples}. Give matched "
            "videos the same path in each."
        )
    if lone := sorted(set().union(*folders) - set(folders[0]).intersection(*folders)):
        notes.append(f"Videos that are not in every folder: {len(lone)}, such as {lone[0]}.")
    expected = folders[:1] if sides[0].videos else folders
    files = {name: [f[name] for f in folders if name in f] for own in expected for name in own}
    if not prompts:
        captions = (next(filter(None, map(prompt_beside, own)), "") for own in files.values())
        prompts = [Prompt(caption) for caption in captions]
    if len(prompts) != len(files):
        raise InputError(
            f"Cannot match {counted(len(prompts), 'prompt')} to "
            f"{counted(len(files), 'video')}. Give a prompt for each, in their paths' order."
        )
    cases = [
        Case(name, p.text, name.partition("/")[0] if "/" in name else "", settings=p.settings)
        for name, p in zip(files, prompts, strict=True)
    ]
    for case in cases:
        if not case.caption and any(side.is_model for side in sides):
            raise InputError(
                f"{files[case.prompt][0]} has no prompt for a model to match. Put it in a .txt "
                "file of the same name, or give --prompts."
            )
    return cases
