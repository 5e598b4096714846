"""The clips that a run trains on and holds out: as they are found today, or as it recorded them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from motiontune.data.clips import Clip, plan_clip
from motiontune.data.dataset import Dataset, plan_dataset
from motiontune.data.layouts.entries import Entry
from motiontune.data.scans import Source, scan_sources
from motiontune.data.split.holdout import Split, hold_out, seen_takes
from motiontune.data.split.takes import already_seen
from motiontune.data.triggers import trigger_remarks, with_trigger
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.progress import counted
from motiontune.training.runs.lineage import TrainedOn, trained_on, trained_on_by_run
from motiontune.training.runs.plan import RunData
from motiontune.training.runs.record import (
    ClipRecord,
    RunRecord,
    path_within,
    restored_split,
)
from motiontune.training.runs.resumed_clips import listing_hash, resume_clips
from motiontune.workflows.train.settings import TrainSettings


def new_clips(dataset: Dataset, chosen: TrainSettings) -> RunData[Clip]:
    clips = [with_trigger(clip, chosen.trigger) for clip in dataset.require_usable()]
    before = trained_on(chosen.init) if chosen.init else TrainedOn()
    split = hold_out(clips, chosen.heldout, seen=before.footage)
    return RunData(
        dataset.source,
        split,
        dataset.fps,
        listing_hash([ClipRecord.of(clip, dataset.source) for clip in clips]),
        notes=[*_notes(dataset, split, chosen), *_warm_start_notes(split, before, chosen)],
        trained_on=before.including(footage for clip in split.training for footage in clip.footage),
    )


def resumed_clips(
    source: Path, request: WindowRequest, chosen: TrainSettings, folder: Path, earlier: RunRecord
) -> RunData[Clip]:
    """The clips of the run in `folder`. If the user has changed them, those of a new run."""
    try:
        dataset = plan_dataset(source, request, Cache())
    except InputError:
        # A stricter reader of manifests must not strand a run that an earlier one began.
        if earlier.is_of_this_release and earlier.listing != listing_hash([]):
            raise
        dataset = Dataset(source, (), earlier.fps)
    found = [ClipRecord.of(with_trigger(clip, chosen.trigger), source) for clip in dataset.usable]
    resumed = resume_clips(earlier, found, source, partial(_cut_anew, source, request))
    if resumed.changes:
        return replace(new_clips(dataset, chosen), resumed=resumed)
    split = restored_split(resumed.clips, lambda clip: clip.as_clip(source))
    seen = trained_on_by_run(folder, earlier.model_copy(update={"source": str(source)}))
    notes = [*_notes(dataset, split, chosen), *_leak_notes(dataset, split, seen)]
    return RunData(source, split, earlier.fps, listing_hash(found), resumed, notes, seen)


def _cut_anew(source: Path, request: WindowRequest, recorded: ClipRecord) -> ClipRecord | None:
    path = path_within(source, recorded.name)
    scanned = scan_sources([path], Cache())[path]
    entry = Entry(path, recorded.caption)
    clip = plan_clip(entry, recorded.name, scanned, request)
    if not clip.usable and isinstance(scanned, Source):  # The run trained across its cuts.
        uncut = replace(scanned, scan=replace(scanned.scan, cuts=scanned.scan.cuts[:0]))
        clip = plan_clip(entry, recorded.name, uncut, request)
    return ClipRecord.of(replace(clip, take=clip.digest), source) if clip.usable else None


def _notes(dataset: Dataset, split: Split[Clip], chosen: TrainSettings) -> Iterator[str]:
    yield from dataset.remarks()
    yield from dataset.notes()
    if not split.heldout:
        yield "Nothing is held out, so there is no held-out loss and no best checkpoint."
    yield from trigger_remarks(dataset.usable, chosen.trigger)


def _leak_notes(dataset: Dataset, split: Split[Clip], trained: TrainedOn) -> Iterator[str]:
    """An earlier release may have held out part of a take, and a run keeps its split."""
    leaked = seen_takes(dataset.usable, trained.footage)
    if count := sum(clip.take in leaked for clip in split.heldout):
        yield (
            f"This run has trained on copies or other parts of {counted(count, 'held-out clip')}, "
            "so its held-out loss is too low. `compare` leaves those out."
        )


def _warm_start_notes(
    split: Split[Clip], before: TrainedOn, chosen: TrainSettings
) -> Iterator[str]:
    if split.heldout and not before.complete:
        yield (
            f"Not all the clips that {chosen.init} was trained on are known. If it saw those that "
            "are held out, their loss is too low."
        )
    too_few = len(split.heldout) < (1 if chosen.heldout is None else chosen.heldout)
    if too_few and (seen := sum(already_seen(split.training, before.footage))):
        yield f"{counted(seen, 'clip')} cannot be held out, since {chosen.init} trained on them."
