"""Whether a planned editor may continue the one in its folder."""

import shutil
from pathlib import Path

from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.training.run import HISTORY, LAST, RECORD, STATE, RunRecord, read_record
from motiontune.training.state import saved_step
from motiontune.workflows.train_resume import _changes

ANCHORS = "anchors"
"""The sub-folder with the anchor encoder's log and state."""


def resume_or_clear(folder: Path, record: RunRecord) -> bool:
    """Whether there is something to go on from. Refuses if that is not the run of `record`."""
    from motiontune.training.history import read_history

    done = saved_step(folder)
    if (
        not done
        and any(line["step"] for line in read_history(folder))
        and not (folder / STATE).exists()
    ):
        raise InputError(f"{folder} has no {STATE}, so it cannot resume. Choose another --out.")
    if not (folder / LAST).exists():
        return False
    earlier = read_record(folder)
    changes = list(_changes(earlier, record))
    if earlier.settings["steps"] != record.settings["steps"]:
        changes.append("steps")
    if changes and done:
        raise InputError(f"{folder} cannot resume, since {'; '.join(changes)}. See its {RECORD}.")
    if changes:
        for name in (HISTORY, STATE, LAST):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / ANCHORS, ignore_errors=True)
        return False
    say(f"Resuming after step {done}.")
    return True
