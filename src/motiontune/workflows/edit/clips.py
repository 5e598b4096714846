"""The clips that `edit` reads, and the length and size at which it edits them."""

from pathlib import Path

from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained, SamplingDefaults
from motiontune.errors import InputError
from motiontune.geometry import Size
from motiontune.progress import say
from motiontune.training.runs.base_model import window_request
from motiontune.training.runs.folder import Run
from motiontune.video import Video, read_video
from motiontune.video.decode import decode
from motiontune.video.read import LongVideo, read_thinned

MAX_STRETCH = 4
"""A source may last this many times as long as the model's own videos."""
DEMONSTRATION_FRAMES = 15 * 31 + 1
"""The most that are held. They include the 16 or 32 that a reader would pick from the whole."""


def size_of(source: Path | Video) -> Size:
    """Of a file, from its first frame alone."""
    if isinstance(source, Video):
        return source.frames.shape[1], source.frames.shape[2]
    return next(decode(source)).display.size


def read_source(clip: Path | Video, pretrained: Pretrained, name: str) -> Video:
    """No more of a file is held than the model could take."""
    best = pretrained.defaults.frames / pretrained.defaults.fps
    longest = MAX_STRETCH * best
    too_long = InputError(
        f"{name} lasts over {longest:.1f} s, the most that this model takes. "
        f"Trim it, best to {best:.1f} s."
    )
    if isinstance(clip, Path):
        header = next(decode(clip)).header
        said_long = header.frames > longest * header.fps  # Headers can be wrong.
        if said_long and any(picture.time > longest for picture in decode(clip)):
            raise too_long
        try:
            clip = read_video(clip, longest=longest)
        except LongVideo:
            raise too_long from None
    if len(clip.frames) - 1 > longest * clip.fps:
        raise too_long
    return _moving(clip, name)


def read_demonstration(clip: Path | Video) -> Video:
    """Of any length, since it is stretched over the source's."""
    if isinstance(clip, Video):
        return _moving(clip, "The demonstration")
    return _moving(read_thinned(clip, DEMONSTRATION_FRAMES), str(clip))


def _moving(clip: Video, name: str) -> Video:
    if len(clip.frames) < 2:
        raise InputError(f"{name} is a single picture, with no action in it. Give a video.")
    return clip


def edit_sampling(
    pretrained: Pretrained, source: Video, name: str, run: Run | None, steps: int | None
) -> SamplingDefaults:
    """The whole source, in its own shape, at the model's rate if its length allows that.

    An editor that was trained with a size or a number of frames keeps to them.
    """
    defaults, geometry = pretrained.defaults, pretrained.geometry
    trained = run.record.settings if run else {}
    count, height, width = source.frames.shape[:3]
    seconds, most = count / source.fps, trained.get("frames") or defaults.frames
    natural = geometry.floor_frames(round(seconds * defaults.fps) + geometry.time_stride // 2)
    frames = min(max(natural, geometry.time_stride + 1), most)
    if natural > frames:
        longest = most / defaults.fps
        say(
            f"{name} is longer than {longest:.1f} s, so it is edited at {frames / seconds:.2g} fps."
        )
    if pretrained.name == BUILTIN:  # it was trained at one length only
        frames = most
    shape = window_request(pretrained, size=trained.get("size")).size_for((height, width))
    return sampling_settings(pretrained, shape, frames=frames, steps=steps)
