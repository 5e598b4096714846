"""The real clips that a comparison judges by: only those that no side was trained on."""

from collections.abc import Sequence
from pathlib import Path

from motiontune.data.clips import Clip
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.evaluation.findings import MOST_DOMAINS
from motiontune.training.run import Run
from motiontune.workflows.planning import dataset_of


def unseen_clips(
    source: str | None, runs: Sequence[Run], request: WindowRequest, most: int, notes: list[str]
) -> list[Clip]:
    """At most `most` clips of `source` that no run trained on. None is the first run's own."""
    records = [run.record for run in runs]
    path = Path(source or records[0].source).expanduser()
    if source is None and not path.exists():
        raise InputError(f"The run's clips are no longer at {path}. Name them with --reference.")
    dataset = dataset_of(path, request, records[0] if source is None else None)
    usable = [clip for clip in dataset.require_usable() if clip.windows[0].frames > 1]
    if source is None:
        heldout = {clip.digest for clip in records[0].clips if clip.heldout}
        usable = [clip for clip in usable if clip.digest in heldout]
    seen = {clip.digest for run in records for clip in run.clips if not clip.heldout}
    unseen = [clip for clip in usable if clip.digest not in seen]
    if not unseen:
        raise InputError(
            f"{path} has no moving clip that was kept out of training, and remembering a clip "
            "is not learning it. Give other clips with --reference."
        )
    if len(unseen) < len(usable):
        notes.append(f"Clips that were trained on are left out: {len(usable) - len(unseen)}.")
    # One entry of each file, by content: copies and segments are not independent evidence.
    files = {clip.digest: clip for clip in reversed(unseen)}
    clips = [files[digest] for digest in sorted(files)[:most]]
    domains = {clip.domain for clip in files.values()}
    if len(domains) <= MOST_DOMAINS and (lost := domains - {"", *(c.domain for c in clips)}):
        notes.append(
            f"--max-clips {len(clips)} leaves no clip of these domains: "
            f"{', '.join(sorted(lost))}. Raise it to {len(files)} to use every clip."
        )
    return clips
