"""The record of a planned run, and whether it may continue the one in its folder."""

import shutil
from pathlib import Path

from motiontune.backbone.lora.pairs import named_files
from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import PARTS
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.outputs import spare_inputs
from motiontune.files.storage import digest
from motiontune.finetune.adapters import read_loras_of_run
from motiontune.progress import say
from motiontune.training.runs.changes import flags_to_restore, what_changed
from motiontune.training.runs.folder import BEST, CHECKPOINTS, HISTORY, LAST, STATE, find_weights
from motiontune.training.runs.record import RECORD, RunRecord, library_versions, read_record
from motiontune.training.runs.resumed_clips import ResumedClips
from motiontune.training.state import saved_step
from motiontune.workflows.train.plan import TrainingPlan


def describe_run(plan: TrainingPlan) -> RunRecord:
    clips = plan.clips.records()
    hashes = {
        "model": plan.pretrained.digest(*PARTS, cache=Cache()),
        "data": digest([clip.model_dump() for clip in clips]),
    }
    if plan.settings.init:
        start = find_weights(plan.settings.init)[0]
        hashes["init"] = adapter_digest(start, plan.pretrained.experts)
    return RunRecord(
        settings=plan.settings.model_dump(),
        hashes=hashes,
        versions=library_versions(),
        source=str(plan.clips.source.resolve()),
        fps=plan.clips.fps,
        shift=plan.pretrained.shift,
        clips=clips,
        listing=plan.clips.listing,
        usual_window=plan.usual_window,
    )


def steps_done(folder: Path, record: RunRecord, resumed: ResumedClips | None) -> int:
    """The step that `record` continues after. Refuses if it is not the run that `folder` holds."""
    if not (folder / STATE).exists() and _holds_trained_weights(folder):
        raise InputError(
            f"{folder} has no {STATE}, so it cannot resume. To go on from its weights, start a "
            f"new run with --init {folder} and another --out."
        )
    done = saved_step(folder)
    if done == 0:  # Nothing has been learned, so nothing is lost by starting with new settings.
        if init := record.settings["init"]:
            cleared = [folder / name for name in (STATE, LAST, BEST, CHECKPOINTS)]
            spare_inputs(cleared, named_files(find_weights(init)[0]))
        for name in (HISTORY, STATE, LAST, BEST):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        return 0

    earlier = read_record(folder)
    if resumed is None:
        raise InputError(f"Another process has just trained in {folder}. Run this command again.")
    if changes := what_changed(earlier, record, resumed.changes, free=["steps"]):
        flags = flags_to_restore(earlier, record, free=["steps"])
        remedy = f"Give {flags} as before" if flags else f"Put back what its {RECORD} lists"
        raise InputError(
            f"{folder} cannot resume, since {changes}. {remedy}, or start a new run with --init "
            f"{folder} and another --out."
        )
    if record.settings["steps"] < done:
        raise InputError(f"{folder} is already at step {done}. Use --steps {done} or more.")
    for name, now in record.settings.items():
        was = earlier.settings.get(name, now)
        if was != now and not (name == "steps" and now > was):
            say(f"{name} was {was}, and is now {now}.")
    if resumed.notice:
        say(resumed.notice)
    finished = done == record.settings["steps"]
    say(f"Already trained to step {done}." if finished else f"Resuming after step {done}.")
    return done


def _holds_trained_weights(folder: Path) -> bool:
    files = [folder / LAST, folder / BEST, *(folder / CHECKPOINTS).glob("*.safetensors")]
    return any(read_loras_of_run(path)[1].step for path in files if path.exists())
