"""`motiontune edit`"""

import shlex
from pathlib import Path

from motiontune.backbone.wan.model_files import model_files
from motiontune.backbone.wan.pretrained import BERNINI, BUILTIN
from motiontune.editing.models import open_editing_model, shipped_editor
from motiontune.errors import InputError
from motiontune.files.outputs import Outputs
from motiontune.geometry import Size
from motiontune.training.runs.base_model import checked_seed, note_other_weights
from motiontune.training.runs.folder import open_run
from motiontune.video import Video
from motiontune.workflows.edit.clips import edit_sampling, read_demonstration, read_source, size_of
from motiontune.workflows.edit.results import Edit, output_paths, write_edit

MAX_TRIES = 64
_SEED_STRIDE = 1000
_BUILTIN_TRIES = 3
"""A try takes the built-in model half a second, and the best of them can be measured exactly."""


def edit(
    source: str | Path | Video,
    instruction: str,
    demo: str | Path | Video | None = None,
    *,
    out: str | Path | None = None,
    run: str | Path | None = None,
    model: str | Path | None = None,
    frozen: bool = False,
    prompt: str | None = None,
    tries: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    guidance: float | None = None,
    rewriter: str | Path | None = None,
    judge: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Edit:
    """Change the action in a video, and keep who and what is in it.

    Args:
        source: The video to change.
        instruction: What should happen instead, such as "make the block slide left".
        demo: A video whose motion to take, whatever the instruction says. By default the model
            generates one.
        out: The .mp4 file to write. NAME.side-by-side.mp4 goes beside it, and NAME.demo.mp4 if a
            demonstration is generated.
        run: The folder that train-editor wrote. The built-in model has its own editor.
        model: A Hugging Face name, a folder, or builtin. By default the run's.
        frozen: Use the model alone, with no editor and no demonstration. It mostly replays the
            source's motion.
        prompt: The text-to-video prompt of the demonstration, in place of a rewritten instruction.
        tries: Make this many demonstrations and edits, and keep the edit that does best on the
            gates (automatic checks). By default 1, or 3 with the built-in model's editor.
        seed: The seed of the first try. Each further try adds 1000.
        steps: The number of sampling steps. By default the model's own.
        guidance: The strength of guidance in the edit; 1 turns it off. By default the model's own.
        rewriter: The vision-language model that turns the instruction into a prompt. By default
            Qwen3-VL, or a template on the built-in model.
        judge: A vision-language model that checks, in real video, that no subject is added or lost
            and that the interaction is right. Without one, those two gates are not judged.
        overwrite: Replace files that motiontune did not write, or that have changed since. An
            input is never replaced.
    """
    _check_request(instruction, tries, frozen, {"demo": demo, "prompt": prompt, "run": run})
    if guidance is not None and not 0 <= guidance < float("inf"):
        raise InputError(f"guidance cannot be {guidance}: use 1 for none, or more.")
    seed = checked_seed(seed)
    source = source if isinstance(source, Video) else Path(source).expanduser()
    demo = demo if demo is None or isinstance(demo, Video) else Path(demo).expanduser()
    paths = [] if out is None else output_paths(out, generates=not (frozen or demo))
    found = None if run is None else open_run(run, "editor")
    pretrained = open_editing_model(model or (found.record.model if found else None))
    weights = None if frozen else found.weights if found else shipped_editor(pretrained)
    inputs = [given for given in (source, demo, weights) if isinstance(given, Path)]
    outputs = Outputs(paths, [*inputs, *model_files(pretrained.name)], overwrite)
    count = tries or (1 if frozen or found else _BUILTIN_TRIES)
    seeds = [checked_seed(seed + _SEED_STRIDE * number) for number in range(count)]

    name = "The source" if isinstance(source, Video) else str(source)
    if model is None and found is None and size_of(source) != pretrained.defaults.size:
        raise InputError(_not_a_miniature(name, size_of(source), instruction))
    original = read_source(source, pretrained, name)
    shown = None if demo is None else read_demonstration(demo)
    sampling = edit_sampling(pretrained, original, name, found, steps)

    from motiontune.backbone.pipeline import Pipeline
    from motiontune.devices import pick_device, within_memory
    from motiontune.workflows.edit.job import EditJob, EditRequest

    note_other_weights(found, pretrained)
    request = EditRequest(original, instruction, shown, prompt, guidance, rewriter, judge)
    with within_memory("Trim the source, or scale it down."):
        pipeline = Pipeline(pretrained, pick_device(device))
        result = EditJob(pipeline, sampling, request, weights).best(seeds)
    if paths:
        write_edit(result, original, outputs)
    return result


def _check_request(
    instruction: str, tries: int | None, frozen: bool, given: dict[str, object]
) -> None:
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError('Give an instruction as text, such as "make the block slide left".')
    if tries is not None and not (isinstance(tries, int) and 1 <= tries <= MAX_TRIES):
        raise InputError(f"tries cannot be {tries}: use 1 to {MAX_TRIES}.")
    named = [name for name, value in given.items() if value is not None]
    if frozen and named:
        raise InputError(f"--frozen uses no editor and no demonstration. Leave out --{named[0]}.")
    if "demo" in named and "prompt" in named:
        raise InputError("--prompt is for generating a demonstration. Give it or --demo, not both.")


def _not_a_miniature(name: str, size: Size, instruction: str) -> str:
    height, width = size
    command = shlex.join(["motiontune", "edit", name, instruction, "--model", BERNINI, "--frozen"])
    return (
        f"{name} is {width} wide and {height} high, and the built-in model knows only its 64x64 "
        "world. Real video needs Bernini-R, and an editor that you train for it: see `motiontune "
        f"train-editor --help`. Without one, `{command} --out edited.mp4` gives the model's own "
        "edit, which mostly replays the source's motion. To try the miniature anyway, give "
        f"--model {BUILTIN}."
    )
