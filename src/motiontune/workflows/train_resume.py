"""The record of a planned run, and whether it may continue the one in its folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from motiontune.backbone.checkpoint import PARTS
from motiontune.backbone.experts import adapter_digest
from motiontune.cache import Cache
from motiontune.errors import InputError
from motiontune.progress import say
from motiontune.storage import digest
from motiontune.tracks.adapter import read_loras_of_run
from motiontune.training.run import (
    BEST,
    CHECKPOINTS,
    HISTORY,
    LAST,
    RECORD,
    STATE,
    ClipRecord,
    RunRecord,
    find_weights,
    library_versions,
    read_record,
)
from motiontune.training.state import saved_step
from motiontune.workflows.train_plan import Plan

_INCIDENTAL = ("previews", "checkpointed_blocks", "device", "model", "init")
"""These do not change what is learned. The content of the last two is compared by its hash."""
_LISTED = 8


def describe_run(plan: Plan) -> RunRecord:
    clips = [
        ClipRecord(
            name=clip.name,
            caption=clip.caption,
            domain=clip.domain,
            digest=clip.digest,
            windows=digest([window.key for window in clip.windows]),
            heldout=heldout,
        )
        for heldout, group in ((False, plan.training), (True, plan.heldout))
        for clip in group
    ]
    hashes = {
        "model": plan.checkpoint.digest(*PARTS, cache=Cache()),
        "data": digest([clip.model_dump() for clip in clips]),
    }
    if plan.settings.init:
        start = find_weights(plan.settings.init)[0]
        hashes["init"] = adapter_digest(start, plan.checkpoint.experts)
    return RunRecord(
        settings=plan.settings.model_dump(),
        hashes=hashes,
        versions=library_versions(),
        source=str(plan.dataset.source.resolve()),
        fps=plan.dataset.fps,
        shift=plan.checkpoint.shift,
        clips=clips,
    )


def steps_done(folder: Path, record: RunRecord) -> int:
    """The step that `record` continues after. Refuses if it is not the run that `folder` holds."""
    if not (folder / STATE).exists() and _holds_trained_weights(folder):
        raise InputError(
            f"{folder} has no {STATE}, so it cannot resume. To go on from its weights, start a "
            f"new run with --init {folder} and another --out."
        )
    done = saved_step(folder)
    if done == 0:  # nothing has been learned, so nothing is lost by starting with new settings
        for name in (HISTORY, STATE, LAST, BEST):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        return 0

    earlier = read_record(folder)
    if changes := list(_changes(earlier, record)):
        more = [f"and {len(changes) - _LISTED} more"] * (len(changes) > _LISTED)
        raise InputError(
            f"{folder} cannot resume, since {'; '.join(changes[:_LISTED] + more)}. Put back what "
            f"its {RECORD} lists, or start a new run with --init {folder} and another --out."
        )
    if record.settings["steps"] < done:
        raise InputError(f"{folder} is already at step {done}. Use --steps {done} or more.")
    for name, now in record.settings.items():
        was = earlier.settings.get(name, now)
        if was != now and not (name == "steps" and now > was):
            say(f"{name} was {was}, and is now {now}.")
    say(f"Resuming after step {done}.")
    return done


def _holds_trained_weights(folder: Path) -> bool:
    files = [folder / LAST, folder / BEST, *(folder / CHECKPOINTS).glob("*.safetensors")]
    return any(read_loras_of_run(path)[1].step for path in files if path.exists())


def _changes(earlier: RunRecord, record: RunRecord) -> Iterator[str]:
    settings = [
        f"{name} was {was} and is now {now}"
        for name, now in record.settings.items()
        if name not in ("steps", *_INCIDENTAL) and (was := earlier.settings.get(name, now)) != now
    ]
    yield from settings
    for name, thing in (("model", "the model"), ("init", "the warm start (init)")):
        if earlier.hashes.get(name) != record.hashes.get(name):
            yield f"{thing} has other weights than {earlier.settings.get(name)} had"
    if earlier.hashes.get("data") != record.hashes["data"] and not settings:
        yield from list(_clip_changes(earlier, record)) or ["the clips are in another order"]


def _clip_changes(earlier: RunRecord, record: RunRecord) -> Iterator[str]:
    before, after = ({clip.name for clip in each.clips} for each in (earlier, record))
    yield from (f"{name} was added" for name in sorted(after - before))
    yield from (f"{name} is gone" for name in sorted(before - after))
    aspects = {"digest": "content", "caption": "caption", "domain": "domain", "windows": "frames"}
    named = after ^ before
    for field, aspect in aspects.items():
        old, new = ({(c.name, getattr(c, field)) for c in each.clips} for each in (earlier, record))
        changed = {name for name, _ in old ^ new} - named
        yield from (f"the {aspect} of {name} changed" for name in sorted(changed))
        named |= changed
