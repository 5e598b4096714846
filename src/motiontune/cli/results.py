"""A command's result, for people and for programs."""

from collections.abc import Mapping

from pydantic_core import to_jsonable_python

from motiontune.progress import in_words
from motiontune.video import Video
from motiontune.workflows.edit.results import Edit


def as_text(result: object, options: Mapping[str, object]) -> str:
    if not isinstance(result, Video):
        return str(result)
    frames, height, width = result.frames.shape[:3]
    written = f"Wrote {options['out']}: {in_words(frames, (height, width), result.fps)}."
    return f"{written}\n{result.gates}" if isinstance(result, Edit) else written


def as_document(result: object, options: Mapping[str, object]) -> object:
    if isinstance(result, Video):
        frames, height, width = result.frames.shape[:3]
        shape = {"frames": frames, "height": height, "width": width, "fps": result.fps}
        own = {k: v for k, v in vars(result).items() if k not in (*shape, "demonstration")}
        result = {"path": options["out"], **shape, **own}
    return to_jsonable_python(result, inf_nan_mode="null")
