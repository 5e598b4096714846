"""What a comparison keeps beside its table: the plan, the videos, and where they came from."""

from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ValidationError

from motiontune.errors import InputError
from motiontune.files.storage import file_digest, read_json, write_json

COMPARISON = "comparison.json"
SCORES = "scores.csv"


class Stored(BaseModel, frozen=True):
    """A JSON file with a version."""

    format_version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{path} is damaged, or not a file that this version of motiontune wrote "
                f"({'.'.join(map(str, fault['loc'])) or 'content'}: {fault['msg']}). "
                "Restore it, or move it away."
            ) from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


class ComparedVideo(BaseModel, frozen=True):
    variant: str
    seed: str
    prompt: str
    """The prompt's name in the table of scores."""
    caption: str
    """The words that the video was made from, where they are known."""
    path: str
    """Relative to the comparison's folder. In files from 0.3.0 and before, it may be absolute."""
    sha256: str
    sampling_seed: int | None = None

    def intact(self, folder: Path) -> Path | None:
        """Its file in the comparison's `folder`, unless that has changed or gone."""
        path = folder / self.path
        return path if path.is_file() and file_digest(path) == self.sha256 else None


Harm: TypeAlias = Literal["copying", "forgetting"]


class SideEffect(BaseModel, frozen=True):
    value: float | None = None
    """0 is no harm, and about 1 is total. None means that it was not measured."""
    flagged: bool = False
    reason: str = ""
    """Why it was not measured."""
    by_prompt: list[float] = []
    examples: list[list[ComparedVideo]] = []
    """The worst prompts' videos: any clip, then the control's, then the contender's."""


class TrainingLog(BaseModel, frozen=True):
    """The gradient conflict during one run, averaged down to few enough points to draw."""

    variant: str
    seed: str
    steps: list[float]
    conflict: list[float]
    cosine: list[float]


class ComparisonRecord(Stored, frozen=True):
    control: str = ""
    metric: str | None = None
    """The primary metric, as it was settled before any video was scored."""
    settings: dict[str, Any] = {}
    hashes: dict[str, str] = {}
    """The SHA-256 of the prompts, the settings, each side's weights and the videos."""
    videos: list[ComparedVideo] = []
    domains: dict[str, str] = {}
    """The domain of each prompt that has one."""
    logs: list[TrainingLog] = []
    distances: dict[str, dict[str, float | None]] = {}
    """By metric and variant, the distance of a whole set of videos from the reference clips."""
    side_effects: dict[str, dict[Harm, SideEffect]] = {}
    """By contender, if the control is the base model."""
    notes: list[str] = []
    revisions: list[str] = []
    """How the plan changed after a result had been seen in the same folder."""

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """The record of the comparison in `folder`, or an empty one if there is none."""
        return cls.read(folder / COMPARISON) if (folder / COMPARISON).exists() else cls()

    @property
    def names(self) -> set[str]:
        """The names of its variants and prompts."""
        return {name for video in self.videos for name in (video.variant, video.prompt)}

    def after(self, earlier: "ComparisonRecord") -> Self:
        """This record, with notes on what changed since `earlier`, so that retrying shows."""
        revisions = list(earlier.revisions)
        if earlier.metric not in (None, self.metric):
            revisions.append(
                f"An earlier result in this folder was judged by {earlier.metric}; {self.metric} "
                "was chosen afterwards."
            )
        if earlier.hashes.get("prompts") not in (None, self.hashes["prompts"]):
            revisions.append("An earlier result in this folder had other prompts.")
        for kind, field in ("sides", "variant"), ("seeds", "seed"):
            before, now = ({getattr(v, field) for v in each.videos} for each in (earlier, self))
            if dropped := ", ".join(sorted(before - now)):
                revisions.append(
                    f"An earlier result in this folder had {kind} since dropped: {dropped}."
                )
        return self.model_copy(update={"revisions": list(dict.fromkeys(revisions))})

    def intact_videos(self, folder: Path) -> list[ComparedVideo]:
        """The videos whose files are still as they were scored, with paths that can be opened."""
        return [
            video.model_copy(update={"path": str(path)})
            for video in self.videos
            if (path := video.intact(folder))
        ]
