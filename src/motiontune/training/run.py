"""A run's folder, and `run.json`: what was trained, on what, and with which settings."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from motiontune.errors import InputError
from motiontune.geometry import Size
from motiontune.storage import read_json, reading, write_json

FORMAT_VERSION = 1
RECORD = "run.json"
LAST = "adapter.safetensors"
BEST = "best.safetensors"
STATE = "state.safetensors"
HISTORY = "metrics.jsonl"
CHECKPOINTS = "checkpoints"
PAGE = "report.html"

Kind: TypeAlias = Literal["lora", "editor"]

_NOT_OF_KIND = {
    "lora": "is an editor, not a LoRA. Use it with `motiontune edit --run`.",
    "editor": "is not an editor, but a LoRA. `motiontune train-editor` trains an editor.",
}
_LIBRARIES = ("motiontune", "torch", "diffusers", "transformers", "numpy", "av")


class ClipRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    caption: str
    """As trained on, with the trigger word."""
    domain: str
    digest: str
    """Of the file's content."""
    windows: str
    """A hash of which frames were taken, at which size."""
    heldout: bool


class RunRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Kind = "lora"
    settings: dict[str, Any]
    """Every setting, with its default resolved."""
    hashes: dict[str, str]
    """Of the model, the data and any warm start."""
    versions: dict[str, str]
    source: str
    """The folder or manifest of the clips."""
    fps: float
    """The rate that was really learned, at which the run's videos are written."""
    shift: float
    """Of the noise levels that it trained on."""
    clips: list[ClipRecord]
    usual_window: tuple[int, Size] | None = None
    """The median frames at its commonest size, and that size. Earlier runs have none."""
    layout_version: int = 1
    """Of the rules by which its clips and captions were found. It resumes by the same."""

    @property
    def model(self) -> str:
        return str(self.settings["model"])

    @property
    def trigger(self) -> str | None:
        return self.settings.get("trigger")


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


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def write_record(folder: Path, record: RunRecord) -> None:
    write_json(folder / RECORD, record.model_dump())


def read_record(folder: Path, kind: Kind = "lora") -> RunRecord:
    path = folder / RECORD
    document = read_json(path)
    stated = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(stated, int) and stated > FORMAT_VERSION:
        raise InputError(
            f"{path} is from a later motiontune (format {stated}). Upgrade to open it."
        )
    try:
        record = RunRecord.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path} is not the record of a motiontune run. Restore it.") from error
    if not isinstance(record.settings.get("model"), str):
        raise InputError(f"{path} does not name the run's model. Restore it.")
    if record.kind != kind:
        raise InputError(f"The run {folder} {_NOT_OF_KIND[kind]}")
    return record


def earlier_record(folder: Path, kind: Kind = "lora") -> RunRecord | None:
    """Of the run that a folder already holds, if any."""
    with reading(folder):
        return read_record(folder, kind) if (folder / RECORD).is_file() else None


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
    return path.name in (LAST, BEST, STATE) and (folder / RECORD).is_file()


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


def find_weights(path: str | Path) -> tuple[Path, Run | None]:
    """The weights file of a run, a checkpoint or a LoRA file, with its run if it has one."""
    file = Path(path).expanduser()
    if not file.exists():
        raise InputError(f"There is no {path}. Give a run's folder, or a LoRA file.")
    run = find_run(file) if file.is_file() else open_run(file)
    return (run.weights if run else file), run
