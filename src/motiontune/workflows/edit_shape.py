"""The length and size at which a source is edited."""

from motiontune.backbone.checkpoint import BUILTIN, Checkpoint, SamplingDefaults
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.video import Video
from motiontune.workflows.planning import sampling_settings, window_request

MAX_STRETCH = 4
"""A source may last this many times as long as the model's own videos."""


def edit_sampling(
    checkpoint: Checkpoint, source: Video, name: str, size: str | None, steps: int | None
) -> SamplingDefaults:
    """The whole source, in its own shape, at the model's rate if its length allows that."""
    defaults, geometry = checkpoint.defaults, checkpoint.geometry
    count, height, width = source.frames.shape[:3]
    if count < 2:
        raise InputError(f"{name} is a single picture, with no action to change. Give a video.")
    seconds, longest = count / source.fps, defaults.frames / defaults.fps
    if seconds > MAX_STRETCH * longest:
        raise InputError(
            f"{name} lasts {seconds:.1f} s, and this model edits at most "
            f"{MAX_STRETCH * longest:.1f} s. Trim it, best to {longest:.1f} s."
        )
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
