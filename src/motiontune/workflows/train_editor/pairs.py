"""The pairs that an editor trains on and holds out: as found today, or as it recorded them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.data.pairs import EditPair
from motiontune.data.split.holdout import Split, hold_out
from motiontune.training.runs.record import ClipRecord, RunRecord, restored_split, split_records
from motiontune.training.runs.resumed_clips import ResumedClips, listing_hash, resume_clips


@dataclass(frozen=True)
class RunPairs:
    source: Path
    split: Split[EditPair]
    listing: str
    """A hash of all that was found."""
    resumed: ResumedClips | None

    def records(self) -> list[ClipRecord]:
        return split_records(self.split, self.source)


def choose_pairs(
    source: Path, pairs: Sequence[EditPair], earlier: RunRecord | None, most_heldout: int
) -> RunPairs:
    """Those of the `earlier` run, unless there is none or the user has changed them."""
    found = [ClipRecord.of(pair, source) for pair in pairs]
    resumed = resume_clips(earlier, found, source) if earlier else None
    if resumed and not resumed.changes:
        split = restored_split(resumed.clips, lambda pair: pair.as_pair(source))
    else:
        split = hold_out(pairs, most=min(len(pairs) // 10, most_heldout))
    return RunPairs(source, split, listing_hash(found), resumed)
