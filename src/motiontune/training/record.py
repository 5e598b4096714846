"""`run.json`: what was trained, on what, and with which settings."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from motiontune.errors import InputError
from motiontune.geometry import Size
from motiontune.storage import read_json, reading, write_json

FORMAT_VERSION = 1
RECORD = "run.json"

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

    @property
    def model(self) -> str:
        return str(self.settings["model"])

    @property
    def trigger(self) -> str | None:
        return self.settings.get("trigger")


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
