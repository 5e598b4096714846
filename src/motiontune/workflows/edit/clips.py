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
"""A longer demonstration is thinned to this many, which keeps the 16 or 32 that a reader picks."""


def size_of(source: Path | Video) -> Size:
    """The height and width. Only the first frame of a file is decoded."""
    if isinstance(source, Video):
        return source.frames.shape[1], source.frames.shape[2]
    return next(decode(source)).display.size


def read_source(clip: Path | Video, pretrained: Pretrained, name: str) -> Video:
    """Read the source. One that is too long is refused before it can fill the memory."""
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
    return _require_video(clip, name)


def read_demonstration(clip: Path | Video) -> Video:
    """Read a demonstration. It may have any length, since it is stretched to the source's."""
    if isinstance(clip, Video):
        return _require_video(clip, "The demonstration")
    return _require_video(read_thinned(clip, DEMONSTRATION_FRAMES), str(clip))


def _require_video(clip: Video, name: str) -> Video:
    if len(clip.frames) < 2:
        raise InputError(f"{name} is a single picture, with no action in it. Give a video.")
    return clip


def edit_sampling(
    pretrained: Pretrained, source: Video, name: str, run: Run | None, steps: int | None
) -> SamplingDefaults:
    """Settings that cover the whole source in its own aspect ratio.

    The frame rate is the model's, or lower for a long source. If the editor was trained with --size
    or --frames, they apply here too.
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
    if pretrained.name == BUILTIN:  # The built-in model was trained at one length only.
        frames = most
    shape = window_request(pretrained, size=trained.get("size")).size_for((height, width))
    return sampling_settings(pretrained, shape, frames=frames, steps=steps)
