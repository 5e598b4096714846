"""A run's folder, and finding the run or the weights that a path names."""

from dataclasses import dataclass
from pathlib import Path

from motiontune.backbone.lora.alpha import PEFT_WEIGHTS
from motiontune.backbone.lora.header import LoraHeader
from motiontune.backbone.lora.pairs import named_files, split_pair
from motiontune.errors import InputError
from motiontune.training.runs.record import RECORD, Kind, RunRecord, earlier_record, read_record

LAST = "adapter.safetensors"
BEST = "best.safetensors"
STATE = "state.safetensors"
TRAINED_ON = "trained-on.safetensors"
HISTORY = "metrics.jsonl"
CHECKPOINTS = "checkpoints"
ANCHORS = "anchors"
"""An editor's sub-folder, with the log and the state of its anchor encoder."""
PAGE = "report.html"
_LORAS_OF_FOLDERS = (PEFT_WEIGHTS, "pytorch_lora_weights.safetensors")
"""What PEFT and diffusers call the LoRA in a folder that they save."""


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord
    weights: Path
    """The checkpoint that was asked for: the last, unless a file was named."""

    def checkpoints(self) -> list[Path]:
        """The weights at each evaluation, in order."""
        return sorted((self.folder / CHECKPOINTS).glob("step-*.safetensors"))


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"step-{step:07d}.safetensors"


def find_run(path: str | Path, kind: Kind = "lora") -> Run | None:
    """The run that `path` is, or is a checkpoint of. None for all else, such as a LoRA file."""
    path = Path(path).expanduser()
    if path.is_file():
        own = path.parent.name == CHECKPOINTS or path.name in (LAST, BEST)
        folder = path.parent.parent if path.parent.name == CHECKPOINTS else path.parent
        record = earlier_record(folder, kind) if own else None
        return Run(folder, record, path) if record else None
    if not (path / RECORD).is_file():
        return None
    if not (path / LAST).exists():
        raise InputError(f"The run {path} has no weights yet. Run its train command to go on.")
    return Run(path, read_record(path, kind), path / LAST)


def is_part_of_run(path: Path) -> bool:
    """Whether a file at `path` is, or would be taken for, a run's own weights."""
    folder = path.parent.resolve()
    if folder.name == CHECKPOINTS and (folder.parent / RECORD).is_file():
        return True
    return path.name in (LAST, BEST, STATE, TRAINED_ON) and (folder / RECORD).is_file()


def open_run(path: str | Path, kind: Kind = "lora") -> Run:
    run = find_run(path, kind)
    if run is None and kind == "editor":
        raise InputError(f"{path} is not a run. Give the folder that `train-editor --out` wrote.")
    if run is None:
        raise InputError(
            f"{path} is not a run. Give the folder that `motiontune train --out` wrote, "
            f"or one of its checkpoints, such as {BEST}."
        )
    return run


def lora_in(folder: Path) -> Path | None:
    """The LoRA file of a folder that PEFT or diffusers saved."""
    return next((folder / name for name in _LORAS_OF_FOLDERS if (folder / name).is_file()), None)


def find_weights(path: str | Path) -> tuple[Path, Run | None]:
    """The weights of a run, a checkpoint or a LoRA, with its run if it has one.

    They are one file, or the two of HIGH+LOW in one path, which `named_files` takes apart.
    """
    source = Path(path).expanduser()
    for file in named_files(source):
        if not file.exists():
            raise InputError(f"There is no {file}. Give a run's folder, or a LoRA file.")
    if split_pair(source):
        return source, None
    if run := find_run(source):
        return run.weights, run
    if not source.is_dir():
        return source, None
    return lora_in(source) or open_run(source).weights, None


def learned_fps(weights: Path, run: Run | None) -> float | None:
    """The rate at which a run, or an export of one, learned its motion."""
    if run:
        return run.record.fps
    return next(filter(None, (LoraHeader.read(file).fps for file in named_files(weights))), None)


def learned_trigger(weights: Path, run: Run | None) -> str | None:
    """The trigger word of a run, or the one in a LoRA file's header."""
    if run:
        return run.record.trigger
    headers = map(LoraHeader.read, named_files(weights))
    return next((header.trigger for header in headers if header.trigger), None)
