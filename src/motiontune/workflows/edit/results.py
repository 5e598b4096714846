"""An edit, and the files that it is written to."""

from dataclasses import dataclass
from pathlib import Path

from motiontune.evaluation.gates.verdict import Gates
from motiontune.files.outputs import Outputs, output_file
from motiontune.progress import say
from motiontune.video import Video
from motiontune.video.arranging import side_by_side
from motiontune.video.write import marked_mp4


@dataclass(frozen=True, eq=False, repr=False)
class Edit(Video):
    """The edited video, of the source's length and size, and how it came about."""

    gates: Gates
    demonstration: Video | None
    """The demonstration that was given or generated. None for a frozen edit."""
    prompt: str | None
    """The prompt of the demonstration, if it was generated."""
    seed: int
    """The seed of the try that was kept."""


def output_paths(out: str | Path, *, generates: bool) -> list[Path]:
    """The files of the edit, of the side-by-side view, and of a demonstration that is generated."""
    path = output_file(out, ".mp4")
    roles = ("side-by-side", "demo") if generates else ("side-by-side",)
    return [path, *(path.with_suffix(f".{role}.mp4") for role in roles)]


def write_edit(edit: Edit, source: Video, outputs: Outputs) -> None:
    """Write the files that `output_paths` names."""
    roles = {"source": source, "demonstration": edit.demonstration, "edit": edit}
    shown = {role: video for role, video in roles.items() if video}
    videos = filter(None, [edit, side_by_side(list(shown.values())), edit.demonstration])
    outputs.write(dict(zip(outputs.paths, map(marked_mp4, videos), strict=False)))
    say(f"Watch {outputs.paths[1]}. From the left: {', '.join(shown)}.")
