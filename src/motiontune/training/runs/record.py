"""`run.json`: what was trained, on what, and with which settings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from motiontune.data.clips import Clip
from motiontune.data.layouts.folders import name_within
from motiontune.data.pairs import EditPair
from motiontune.data.split.holdout import Item, Split
from motiontune.data.windows import Window
from motiontune.errors import InputError
from motiontune.files.storage import read_json, reading
from motiontune.geometry import Size

FORMAT_VERSION = 2
RECORD = "run.json"

Kind: TypeAlias = Literal["lora", "editor"]

_NOT_OF_KIND = {
    "lora": "is an editor, not a LoRA. Use it with `motiontune edit --run`.",
    "editor": "is not an editor, but a LoRA. `motiontune train-editor` trains an editor.",
}
_LIBRARIES = ("motiontune", "torch", "diffusers", "transformers", "numpy", "av")


class WindowRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: str
    """Its path, relative to the clips' folder or manifest."""
    digest: str
    frames: str = Field(pattern=r"^\d{1,7}( \d{1,7})*$")
    """The numbers of the window's frames in that file, separated by spaces."""
    size: Size
    fps: float

    @classmethod
    def of(cls, window: Window, clips: Path) -> Self:
        return cls(
            file=name_within(clips, window.path),
            digest=window.digest,
            frames=" ".join(map(str, window.indices)),
            size=window.size,
            fps=window.fps,
        )

    def restore(self, clips: Path) -> Window:
        indices = tuple(map(int, self.frames.split()))
        return Window(path_within(clips, self.file), self.digest, indices, self.size, self.fps)


class ClipRecord(BaseModel):
    """A clip or an edit pair."""

    model_config = ConfigDict(frozen=True)

    name: str
    caption: str
    """The text that is trained on, with any trigger word. For a pair, its instruction."""
    domain: str
    digest: str
    """The hash of the file's content. For a pair, that of its target."""
    windows: list[WindowRecord] | str
    """For a pair, its source, target and any demonstration. Format 1 has only a hash of them."""
    heldout: bool
    take: str = ""
    """A name shared by clips of the same footage, which are held out together. Not in format 1."""
    prompt: str | None = None
    """The prompt from which a pair's demonstration is generated."""

    @classmethod
    def of(cls, item: Clip | EditPair, clips: Path, heldout: bool = False) -> Self:
        return cls(
            name=item.name,
            caption=item.instruction if isinstance(item, EditPair) else item.caption,
            domain=item.domain,
            digest=item.target.digest if isinstance(item, EditPair) else item.digest,
            windows=[WindowRecord.of(window, clips) for window in item.windows],
            heldout=heldout,
            take=item.take,
            prompt=item.prompt if isinstance(item, EditPair) else None,
        )

    def as_clip(self, clips: Path) -> Clip:
        windows = tuple(window.restore(clips) for window in self.recorded_windows)
        clip = Clip(windows[0].path, self.name, self.caption, self.domain)
        return replace(clip, digest=self.digest, windows=windows, take=self.take)

    def as_pair(self, pairs: Path) -> EditPair:
        source, target, *demo = (window.restore(pairs) for window in self.recorded_windows)
        return EditPair(
            self.name, source, target, next(iter(demo), None), self.caption, self.prompt
        )

    @property
    def recorded_windows(self) -> list[WindowRecord]:
        return [] if isinstance(self.windows, str) else self.windows


class RunRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Kind = "lora"
    settings: dict[str, Any]
    """Every setting, with its default resolved."""
    hashes: dict[str, str]
    """The hashes of the model, the data, and any warm start or reader."""
    versions: dict[str, str]
    source: str
    """The folder or manifest of the clips."""
    fps: float
    """The frame rate of the training windows, at which the run's videos are written."""
    shift: float
    """The scheduler's shift, which was applied to the noise levels in training."""
    clips: list[ClipRecord]
    """What it trains on and holds out. A run resumes from these, whatever a later release finds."""
    listing: str = ""
    """A hash of the clips as they were found at its last start, to notice the user's changes."""
    usual_window: tuple[int, Size] | None = None
    """The median length of its windows of the commonest size, and that size. Not in older runs."""

    @property
    def is_of_this_release(self) -> bool:
        """Whether this release wrote it, and so would find the same clips and windows again."""
        release = self.format_version, self.versions.get("motiontune")
        return release == (FORMAT_VERSION, version("motiontune"))

    @property
    def model(self) -> str:
        return str(self.settings["model"])

    @property
    def trigger(self) -> str | None:
        return self.settings.get("trigger")


def restored_split(
    records: Sequence[ClipRecord], restore: Callable[[ClipRecord], Item]
) -> Split[Item]:
    training = [restore(record) for record in records if not record.heldout]
    return Split(training, [restore(record) for record in records if record.heldout])


def path_within(clips: Path, name: str) -> Path:
    """The file that a record's `name` means, in the folder or beside the manifest `clips`."""
    return (clips if clips.is_dir() else clips.parent) / name


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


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
    """The record of the run that a folder already holds, if any."""
    with reading(folder):
        return read_record(folder, kind) if (folder / RECORD).is_file() else None
