"""`motiontune generate`"""

from pathlib import Path

from motiontune.backbone.checkpoint import open_checkpoint
from motiontune.data.buckets import bucket
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.training.run import find_weights
from motiontune.video import Video, read_image, write_video
from motiontune.workflows.planning import check_seed, require_image_model, sampling_settings


def generate(
    prompt: str,
    *,
    out: str | Path | None = None,
    run: str | Path | None = None,
    model: str | Path | None = None,
    image: str | Path | None = None,
    seed: int = 0,
    frames: int | None = None,
    size: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    negative_prompt: str | None = None,
    device: str | None = None,
) -> Video:
    """Make a video from a prompt, with the base model or a fine-tune.

    Args:
        prompt: What the video shows.
        out: The .mp4 file to write.
        run: A run, one of its checkpoints, or a LoRA file made by any tool.
        model: A Hugging Face name, a folder, or builtin. By default the run's.
        image: The first frame, for a model that takes one. The video takes its shape.
        seed: Gives the video that diffusers gives with a CPU generator of this seed.
        frames: 4n+1. By default the model's own, as for the next four.
        size: HEIGHTxWIDTH.
        steps: Sampling steps.
        guidance: The strength of classifier-free guidance; 1 turns it off.
        negative_prompt: What guidance steers away from.
        device: cuda, cuda:1, mps or cpu. By default the accelerator, if there is one.
    """
    check_seed(seed)
    if out is not None and Path(out).suffix.lower() != ".mp4":
        raise InputError(f"{out} does not end in .mp4. Name the video file to write with --out.")
    found = None if run is None else find_weights(run)[1]
    checkpoint = open_checkpoint(model or (found.record.model if found else None))
    trigger = found.record.settings.get("trigger") if found else None
    if trigger and trigger not in prompt:
        say(f"The run was trained with the trigger word {trigger!r}, which this prompt lacks.")

    shape = None
    if image is not None:
        require_image_model(checkpoint)
        height, width = read_image(image).shape[:2]
        step = checkpoint.geometry.token_width
        shape = bucket((height, width), checkpoint.defaults.size, step, enlarge=True)
    sampling = sampling_settings(
        checkpoint,
        size or shape,
        frames=frames,
        steps=steps,
        guidance=guidance,
        negative_prompt=negative_prompt,
    )
    images = None if image is None else read_image(image, sampling.size)[None]

    from motiontune.backbone.pipeline import Pipeline
    from motiontune.devices import pick_device
    from motiontune.workflows.tuned import Tuned

    tuned = Tuned.open(Pipeline(checkpoint, pick_device(device)), run)
    text, negative = tuned.pipeline.encode_texts([prompt, sampling.negative_prompt])
    [video] = tuned.generate([text], negative, [seed], sampling, images)
    if out is not None:
        write_video(video, Path(out).expanduser())
    return video
