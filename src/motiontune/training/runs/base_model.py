"""Choosing the base model, and checking the settings against it, without importing torch."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

from motiontune.backbone.wan.defaults import training_size
from motiontune.backbone.wan.pretrained import PARTS, Pretrained, open_pretrained
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.backbone.wan.single_file import split_model
from motiontune.data.clips import Clip
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.geometry import parse_size
from motiontune.progress import say
from motiontune.settings import MAX_SEED
from motiontune.training.runs.folder import Run
from motiontune.training.runs.record import RunRecord


def window_request(
    pretrained: Pretrained,
    frames: int | None = None,
    size: str | None = None,
    *,
    max_frames: int | None = None,
    max_size: str | None = None,
    buckets: bool = True,
) -> WindowRequest:
    """How to cut clips into windows for this model. A length or size it cannot take is refused.

    Without `size` or `max_size`, windows get the area at which the model samples.
    """
    defaults, stated = pretrained.defaults, max_size if size is None else size
    return WindowRequest(
        geometry=pretrained.geometry,
        fps=defaults.fps,
        max_frames=max_frames or defaults.frames,
        frames=frames,
        size=defaults.size if stated is None else parse_size(stated),
        explicit_size=size is not None,
        buckets=buckets,
    )


def default_max_size(pretrained: Pretrained) -> str:
    """The --max-size of a new LoRA run that has enough memory."""
    return "{}x{}".format(*training_size(pretrained.defaults))


def remembered_model(chosen: str | None, record: RunRecord | None) -> str | None:
    """The model to open. If `chosen` names the run's own model, the run's commit of it is kept."""
    if record is None or chosen is None:
        return record.model if record else chosen
    file, pipeline = split_model(chosen)
    own_file, own_pipeline = split_model(record.model)
    same = file == own_file and pipeline in (None, str(own_pipeline).partition("@")[0])
    return record.model if same else chosen


def pretrained_of_run(model: str | Path | None, run: Run | None) -> Pretrained:
    """`model`, or else the run's."""
    return open_pretrained(model or (run.record.model if run else None))


def note_other_weights(run: Run | None, pretrained: Pretrained) -> None:
    if run and run.record.hashes.get("model") != pretrained.digest(*PARTS, cache=Cache()):
        say(f"{run.folder} was trained on other weights than {pretrained.name} now has.")


def name_long_captions(pretrained: Pretrained, clips: Sequence[Clip]) -> None:
    prompts = [pretrained.prompt(clip.caption) for clip in clips]
    name_long_prompts(pretrained, prompts, [clip.name for clip in clips])


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) <= MAX_SEED:
        raise InputError(f"seed cannot be {seed}: use a whole number from 0 to {MAX_SEED}.")
    return int(seed)


def require_image_model(pretrained: Pretrained) -> None:
    if not pretrained.takes_image:
        raise InputError(
            f"{pretrained.name} makes video from text alone. For image-to-video, use Wan 2.2 "
            "TI2V-5B or I2V-A14B."
        )


def require_text_model(pretrained: Pretrained, remedy: str) -> None:
    if pretrained.needs_image:
        raise InputError(f"{pretrained.name} starts every video from an image. {remedy}")
