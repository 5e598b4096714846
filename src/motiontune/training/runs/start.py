"""Where a training command starts: in a new folder, or in a run that it may resume."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from motiontune.backbone.lora.pairs import named_files
from motiontune.errors import InputError
from motiontune.files.outputs import spare_inputs
from motiontune.progress import say
from motiontune.training.runs.changes import Chosen, flags_to_restore, what_changed, with_recorded
from motiontune.training.runs.folder import (
    ANCHORS,
    BEST,
    CHECKPOINTS,
    HISTORY,
    LAST,
    STATE,
    find_weights,
)
from motiontune.training.runs.record import RECORD, Kind, RunRecord, earlier_record
from motiontune.training.runs.resumed_clips import ResumedClips


@dataclass(frozen=True)
class RunStart:
    folder: Path
    kind: Kind
    earlier: RunRecord | None
    """The record that the folder already holds."""
    step: int
    """The step that training continues after."""

    @classmethod
    def find(cls, out: str | Path, kind: Kind) -> Self:
        folder = Path(out).expanduser()
        if (earlier := earlier_record(folder, kind)) is None and not (folder / STATE).exists():
            return cls(folder, kind, None, 0)

        from motiontune.training.state import saved_step  # A new run is checked before torch loads.

        return cls(folder, kind, earlier, saved_step(folder))

    @property
    def resumed(self) -> RunRecord | None:
        """The record of the run that resumes. A run that has taken no step starts afresh."""
        return self.earlier if self.step else None

    def settings(self, chosen: Chosen) -> Chosen:
        return with_recorded(chosen, self.resumed) if self.resumed else chosen

    def resume(self, record: RunRecord, clips: ResumedClips | None, steps: int) -> None:
        """Say that the run in this folder goes on to `steps`. Refuse if `record` is another's."""
        if self.earlier is None or clips is None:
            raise InputError(f"{self.folder} has no {RECORD}. Restore it, or choose another --out.")
        if changes := what_changed(self.earlier, record, clips.changes):
            flags = flags_to_restore(self.earlier, record)
            remedy = f"Give {flags} as before" if flags else f"Put back what its {RECORD} lists"
            raise InputError(
                f"{self.folder} cannot resume, since {changes}. {remedy}, or {self._anew}."
            )
        if steps < self.step:
            raise InputError(
                f"{self.folder} is already at step {self.step}. Use --steps {self.step} or more."
            )
        for name, now in record.settings.items():
            was = self.earlier.settings.get(name, now)
            if was != now and not (name == "steps" and now > was):
                say(f"{name} was {was}, and is now {now}.")
        if clips.notice:
            say(clips.notice)
        say(f"{'Already trained to' if steps == self.step else 'Resuming after'} step {self.step}.")

    def restart(self, record: RunRecord, has_learned: Callable[[], bool]) -> None:
        """Clear a folder in which no step is saved. An unchanged editor keeps its anchors."""
        if not (self.folder / STATE).exists() and has_learned():
            raise InputError(
                f"{self.folder} has no {STATE}, so it cannot resume. Instead, {self._anew}."
            )
        if self.kind == "editor" and (earlier := self.earlier):
            same_data = earlier.hashes.get("data") == record.hashes["data"]
            if same_data and not what_changed(earlier, record) and (self.folder / LAST).exists():
                return
        files = [self.folder / name for name in (HISTORY, STATE, LAST, BEST)]
        folders = [self.folder / name for name in (CHECKPOINTS, ANCHORS)]
        if init := record.settings.get("init"):
            spare_inputs(files + folders, named_files(find_weights(init)[0]))
        for file in files:
            file.unlink(missing_ok=True)
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def _anew(self) -> str:
        if self.kind == "editor":
            return "choose another --out"
        return f"start a new run with --init {self.folder} and another --out"
