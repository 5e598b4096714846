"""A command's result, for people and for programs."""

from collections.abc import Mapping

from pydantic_core import to_jsonable_python

from motiontune.video import Video


def as_text(result: object, options: Mapping[str, object]) -> str:
    if isinstance(result, Video):
        frames, height, width = result.frames.shape[:3]
        return f"Wrote {options['out']}: {frames} frames of {height}x{width} at {result.fps:g} fps."
    return str(result)


def as_document(result: object, options: Mapping[str, object]) -> object:
    if isinstance(result, Video):
        frames, height, width = result.frames.shape[:3]
        shape = {"frames": frames, "height": height, "width": width}
        return {"path": options["out"], **shape, "fps": result.fps}
    return to_jsonable_python(result, inf_nan_mode="null")
