"""Whether a planned editor may continue the one in its folder."""

import shutil
from pathlib import Path

from motiontune.editing.editor import has_learned
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.training.runs.changes import what_changed
from motiontune.training.runs.folder import HISTORY, LAST, STATE
from motiontune.training.runs.record import RECORD, RunRecord, earlier_record
from motiontune.training.runs.resumed_clips import ResumedClips
from motiontune.training.state import saved_step

ANCHORS = "anchors"
"""The sub-folder with the anchor encoder's log and state."""


def resume_or_clear(folder: Path, record: RunRecord, resumed: ResumedClips | None) -> bool:
    """Whether there is an editor to go on from. Refuses to lose one that has learned."""
    if not (folder / STATE).exists() and (folder / LAST).exists() and has_learned(folder / LAST):
        raise InputError(f"{folder} has no {STATE}, so it cannot resume. Choose another --out.")
    done, earlier = saved_step(folder), earlier_record(folder, "editor")
    if earlier is None:
        changes = "it has no record"
    elif resumed:
        changes = what_changed(earlier, record, resumed.changes, free=["check_reader"])
    else:  # Only its anchors have trained, and they can be kept if nothing at all differs.
        same = earlier.hashes.get("data") == record.hashes["data"]
        changes = what_changed(
            earlier, record, [] if same else ["its pairs"], free=["check_reader"]
        )
    if not changes and (folder / LAST).exists():
        if resumed and resumed.notice:
            say(resumed.notice)
        say(f"Resuming after step {done}.")
        return True
    if done:
        raise InputError(
            f"{folder} cannot resume, since {changes or f'its {LAST} is gone'}. Put back what its "
            f"{RECORD} lists, or choose another --out."
        )
    for name in (HISTORY, STATE, LAST):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / ANCHORS, ignore_errors=True)
    return False
