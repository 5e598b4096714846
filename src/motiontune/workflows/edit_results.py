"""An edit, and the files that it is written to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import Gates
from motiontune.progress import say
from motiontune.storage import output_file
from motiontune.video import Video, write_video
from motiontune.video.arranging import side_by_side


@dataclass(frozen=True, eq=False, repr=False)
class Edit(Video):
    """The edited video, of the source's length and size, and how it came about."""

    gates: Gates
    demonstration: Video | None
    """The one given or generated. None for a frozen edit."""
    prompt: str | None
    """What the demonstration was generated from."""
    seed: int
    """Of the try that was kept."""


def output_paths(out: str | Path, *inputs: object, generates: bool) -> dict[str, Path]:
    """The files to write, by role. None of them may be an input."""
    path = output_file(out, ".mp4")
    roles = ("side-by-side", "demo") if generates else ("side-by-side",)
    paths = {"edit": path} | {r: output_file(path.with_suffix(f".{r}.mp4"), ".mp4") for r in roles}
    given = [each for each in inputs if isinstance(each, Path)]
    for written in paths.values():
        if written.exists() and any(each.exists() and written.samefile(each) for each in given):
            raise InputError(f"The edit would overwrite its own input, {written}. Change --out.")
    return paths


def write_edit(edit: Edit, source: Video, paths: Mapping[str, Path]) -> None:
    write_video(edit, paths["edit"])
    roles = {"source": source, "demonstration": edit.demonstration, "edit": edit}
    shown = {role: video for role, video in roles.items() if video}
    write_video(side_by_side(list(shown.values())), paths["side-by-side"])
    say(f"Watch {paths['side-by-side']}. From the left: {', '.join(shown)}.")
    if edit.demonstration and "demo" in paths:
        write_video(edit.demonstration, paths["demo"])
