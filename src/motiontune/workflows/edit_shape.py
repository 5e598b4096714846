"""The length and size at which a source is edited."""

from pathlib import Path

from motiontune.backbone.checkpoint import BUILTIN, Checkpoint, SamplingDefaults
from motiontune.errors import InputError
from motiontune.geometry import Size
from motiontune.progress import say
from motiontune.video import Video, read_video
from motiontune.video.decode import decode
from motiontune.workflows.planning import sampling_settings, window_request

MAX_STRETCH = 4
"""A source may last this many times as long as the model's own videos."""


def size_of(source: Path | Video) -> Size:
    """Of a file, from its first frame alone."""
    if isinstance(source, Video):
        return source.frames.shape[1], source.frames.shape[2]
    return next(decode(source)).display.size


def read_source(source: Path | Video, checkpoint: Checkpoint, name: str) -> Video:
    """A file that is too long is refused before its pixels fill the memory."""
    best = checkpoint.defaults.frames / checkpoint.defaults.fps
    if isinstance(source, Video):
        too_long = len(source.frames) / source.fps > MAX_STRETCH * best
    else:
        too_long = any(picture.time > MAX_STRETCH * best for picture in decode(source))
    if too_long:
        raise InputError(
            f"{name} lasts over {MAX_STRETCH * best:.1f} s, the most that this model edits. "
            f"Trim it, best to {best:.1f} s."
        )
    return source if isinstance(source, Video) else read_video(source)


def edit_sampling(
    checkpoint: Checkpoint, source: Video, name: str, size: str | None, steps: int | None
) -> SamplingDefaults:
    """The whole source, in its own shape, at the model's rate if its length allows that."""
    defaults, geometry = checkpoint.defaults, checkpoint.geometry
    count, height, width = source.frames.shape[:3]
    if count < 2:
        raise InputError(f"{name} is a single picture, with no action to change. Give a video.")
    seconds, longest = count / source.fps, defaults.frames / defaults.fps
    natural = geometry.floor_frames(round(seconds * defaults.fps) + geometry.time_stride // 2)
    frames = min(max(natural, geometry.time_stride + 1), defaults.frames)
    if natural > frames:
        say(
            f"{name} is longer than {longest:.1f} s, so it is edited at {frames / seconds:.2g} fps."
        )
    if checkpoint.name == BUILTIN:  # it was trained at one length only
        frames = defaults.frames
    shape = window_request(checkpoint, size=size).size_for((height, width))
    return sampling_settings(checkpoint, shape, frames=frames, steps=steps)
