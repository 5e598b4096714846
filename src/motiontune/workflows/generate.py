"""`motiontune generate`"""

from numbers import Real
from pathlib import Path

from motiontune.backbone.lora.pairs import named_files
from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.backbone.wan.model_files import model_files
from motiontune.data.buckets import bucket
from motiontune.data.triggers import has_trigger
from motiontune.errors import InputError
from motiontune.files.outputs import Outputs, output_file
from motiontune.geometry import Size
from motiontune.progress import say
from motiontune.training.runs.base_model import (
    checked_seed,
    note_other_weights,
    pretrained_of_run,
    require_image_model,
    require_text_model,
)
from motiontune.training.runs.folder import find_weights, learned_trigger
from motiontune.training.runs.record import RunRecord
from motiontune.video import Video, read_image
from motiontune.video.write import marked_mp4

MAX_STRENGTH = 10


def generate(
    prompt: str,
    run: str | Path | None = None,
    *,
    out: str | Path | None = None,
    model: str | Path | None = None,
    image: str | Path | None = None,
    strength: float = 1.0,
    seed: int = 0,
    frames: int | None = None,
    size: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    negative_prompt: str | None = None,
    low_guidance: float | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Video:
    """Make a video from a prompt, with the base model or a fine-tune.

    Args:
        prompt: What the video shows.
        run: A run, one of its checkpoints, or a LoRA file made by any tool. Name two experts'
            files as HIGH+LOW.
        out: The .mp4 file to write.
        model: A Hugging Face name, a folder, a transformer's file, or builtin. By default the
            run's.
        image: A file with the first frame, for a model that takes one. The video takes its shape.
        strength: The LoRA's strength, as in ComfyUI. At 0 the video is the base model's.
        seed: The random seed. diffusers makes the same video from a CPU generator with this seed.
        frames: The number of frames, of the form 4n+1. By default the model's own.
        size: HEIGHTxWIDTH in pixels. By default the model's own.
        steps: The number of sampling steps. By default the model's own.
        guidance: The strength of classifier-free guidance; 1 turns it off. By default the model's.
        negative_prompt: What the video should avoid. By default the model's own.
        low_guidance: The guidance of Wan 2.2 A14B's low-noise expert, if it should differ.
        overwrite: Replace a file that motiontune did not write, or that has changed since. An
            input is never replaced.
    """
    if not isinstance(prompt, str) or not isinstance(image, str | Path | None):
        raise InputError("Give one prompt as text, and an image as the path of its file.")
    if not (isinstance(strength, Real) and abs(strength) <= MAX_STRENGTH):
        raise InputError(f"strength cannot be {strength}: use -{MAX_STRENGTH} to {MAX_STRENGTH}.")
    if run is None and strength != 1:
        raise InputError("--strength applies to a run or a LoRA file. Name one with --run.")
    seed, paths = checked_seed(seed), [] if out is None else [output_file(out, ".mp4")]
    weights, found = (None, None) if run is None else find_weights(run)
    pretrained = pretrained_of_run(model, found)
    inputs = [*model_files(pretrained.name), *(named_files(weights) if weights else [])]
    outputs = Outputs(paths, [*inputs, Path(image).expanduser()] if image else inputs, overwrite)

    shape = None
    if image is None:
        require_text_model(pretrained, "Give one with --image.")
    else:
        require_image_model(pretrained)
        height, width = read_image(image).shape[:2]
        step = pretrained.geometry.token_width
        shape = bucket((height, width), pretrained.defaults.size, step, enlarge=True)
    sampling = sampling_settings(
        pretrained,
        size or shape,
        frames=frames,
        steps=steps,
        guidance=guidance,
        low_guidance=low_guidance,
        negative_prompt=negative_prompt,
    )
    images = None if image is None else read_image(image, sampling.size)[None]
    if weights and not has_trigger(prompt, trigger := learned_trigger(weights, found)):
        say(f"The run was trained with the trigger word {trigger!r}, which this prompt lacks.")
    if found and not (size or image):
        _note_other_shape(found.record, sampling.size, pretrained.geometry.token_width)

    from motiontune.backbone.pipeline import Pipeline
    from motiontune.devices import pick_device
    from motiontune.finetune.tuned import Tuned
    from motiontune.tracks.modules import TAP_MODULES
    from motiontune.training.memory.duration import sampling_seconds, say_if_long

    pipeline = Pipeline(pretrained, pick_device(device))
    tuned = Tuned.open(pipeline, run, TAP_MODULES, strength)
    say_if_long(sampling_seconds(pretrained, sampling, pipeline.device), pipeline.device)
    note_other_weights(found, pretrained)
    text, negative = pipeline.encode_texts([pretrained.prompt(prompt), sampling.negative_prompt])
    [video] = tuned.generate([text], negative, [seed], sampling, images)
    outputs.write({path: marked_mp4(video) for path in paths})
    return video


def _note_other_shape(record: RunRecord, default_size: Size, multiple: int) -> None:
    if record.usual_window:
        height, width = bucket(record.usual_window[1], default_size, multiple, enlarge=True)
        if (height > width) != (default_size[0] > default_size[1]):
            shape = "portrait" if height > width else "wider"
            say(
                f"The run learned from {shape} clips. For their shape, add --size {height}x{width}."
            )
