"""`motiontune export`: a run as a plain LoRA file, with a model card."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from motiontune.backbone.wan.experts import NAMES
from motiontune.backbone.wan.model_files import model_files
from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.errors import InputError
from motiontune.files.outputs import Outputs, output_file
from motiontune.finetune.model_card import comfyui_steps, learned_from, model_card, provenance
from motiontune.training.runs.folder import TRAINED_ON, is_part_of_run, open_run

if TYPE_CHECKING:
    from torch import Tensor

MAX_FEEDBACK_SHARE = 0.10


@dataclass(frozen=True)
class Export:
    path: Path
    step: int
    rank: int
    feedback_share: float
    """How much of the run's effect the file leaves out. 0 for a run without feedback."""
    card: Path
    model: str
    """The base model that it was trained on, and fits."""
    trigger: str | None
    learned_from: str
    """The usual length, rate and size of its clips, in words."""
    low_path: Path | None = None
    """The file of a low-noise expert, where `path` is that of the high-noise one."""

    def __str__(self) -> str:
        files = f"{self.path} and {self.low_path}" if self.low_path else self.path
        lines = [f"Wrote {files}: a LoRA of rank {self.rank} from step {self.step}."]
        if self.feedback_share:
            lines.append(
                f"It leaves out the feedback, which carries {self.feedback_share:.1%} of the run's "
                "effect. `motiontune.attach` keeps all of it."
            )
        if self.model == BUILTIN:
            lines.append(
                "It fits only the built-in miniature. For a real model, train with --model."
            )
        else:
            lines += [f"It fits {self.model}.", comfyui_steps(experts=2 if self.low_path else 1)]
        lines.append(f"It learned from {self.learned_from}.")
        if self.trigger:
            lines.append(f"Put {self.trigger!r} in the prompt.")
        return "\n".join([*lines, f"Model card: {self.card}"])


def export(run: str | Path, *, out: str | Path, overwrite: bool = False) -> Export:
    """Write a run as a plain LoRA, which diffusers and ComfyUI load at strength 1.

    A model card, NAME.card.md, goes beside it. Neither holds a caption or a path. A model with two
    experts, such as Wan 2.2 A14B, gives the two files NAME_high and NAME_low.

    Args:
        run: A run, or one of its checkpoints, such as RUN/best.safetensors.
        out: The .safetensors file to write, or a folder such as ComfyUI's models/loras. In a
            folder, the file is named after the run and the step, and replaces no other LoRA.
        overwrite: Replace files that motiontune did not write, or that have changed since. The
            model, and the weights of any run, are never replaced.
    """
    source, path = open_run(run), Path(out).expanduser()

    from motiontune.files.weights import is_sealed, marked_weights
    from motiontune.finetune.adapters import read_loras_of_run

    loras, facts = read_loras_of_run(source.weights)
    if unnamed := path.is_dir():
        path /= f"{source.folder.resolve().name}-step{facts.step}.safetensors"
    path = output_file(path, ".safetensors")
    halves = [path.with_stem(f"{path.stem}_{name}") for name in NAMES]
    paths = halves if loras[1:] else [path]
    for file in paths:
        if is_part_of_run(file) or is_sealed(file):
            raise InputError(f"{file} is part of a run. Choose another name with --out.")
    ours, card = dict(zip(paths, loras, strict=True)), path.with_suffix(".card.md")
    if unnamed and not overwrite:
        for file in (path, *halves):  # All three names would share one model card.
            if file.exists() and not (file in ours and _holds(file, ours[file])):
                raise InputError(
                    f"{file} holds another LoRA. Give this one a name of its own, with "
                    f"--out {path.with_stem('NAME')}."
                )
    inputs = [source.folder / TRAINED_ON, *model_files(source.record.model)]
    outputs = Outputs([*paths, card], inputs, overwrite)
    if facts.feedback_share > MAX_FEEDBACK_SHARE:
        raise InputError(
            f"The feedback carries {facts.feedback_share:.0%} of the effect of {run}, and a LoRA "
            f"cannot hold it (the limit is {MAX_FEEDBACK_SHARE:.0%}). In diffusers, use "
            f"motiontune.attach(pipeline, {str(run)!r}). For ComfyUI, train with --preset portable."
        )
    header = provenance(source, facts.step)
    contents = {file: marked_weights(lora, header) for file, lora in ours.items()}
    outputs.write({**contents, card: model_card(source, header, paths)})
    return Export(
        path=paths[0],
        step=facts.step,
        rank=min(next(iter(loras[0].values())).shape),
        feedback_share=facts.feedback_share,
        card=card,
        model=source.record.model,
        trigger=source.record.trigger,
        learned_from=learned_from(source.record),
        low_path=paths[1] if paths[1:] else None,
    )


def _holds(file: Path, lora: "dict[str, Tensor]") -> bool:
    from motiontune.files.weights import read_weights

    try:
        held = read_weights(file)
    except InputError:
        return False
    return held.keys() == lora.keys() and all(held[name].equal(lora[name]) for name in lora)
