"""Whether a planned editor may continue the one in its folder."""

import shutil
from pathlib import Path

from motiontune.actions.editor import has_learned
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.training.changes import what_changed
from motiontune.training.record import RECORD, RunRecord, earlier_record
from motiontune.training.run import HISTORY, LAST, STATE
from motiontune.training.state import saved_step

ANCHORS = "anchors"
"""The sub-folder with the anchor encoder's log and state."""


def resume_or_clear(folder: Path, record: RunRecord) -> bool:
    """Whether there is an editor to go on from. Refuses to lose one that has learned."""
    if not (folder / STATE).exists() and (folder / LAST).exists() and has_learned(folder / LAST):
        raise InputError(f"{folder} has no {STATE}, so it cannot resume. Choose another --out.")
    done, earlier = saved_step(folder), earlier_record(folder, "editor")
    changes = (
        what_changed(earlier, record, free=["check_reader"]) if earlier else "it has no record"
    )
    if not changes and (folder / LAST).exists():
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
