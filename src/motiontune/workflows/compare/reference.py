"""The real clips that a comparison judges by: only those that no side was trained on."""

from collections.abc import Sequence
from pathlib import Path

from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.camera.steadying import steadied
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.data.split.holdout import seen_takes
from motiontune.data.split.takes import Footage
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.evaluation.comparison.table import MOST_DOMAINS
from motiontune.files.cache import Cache
from motiontune.training.runs.base_model import window_request
from motiontune.training.runs.lineage import trained_on
from motiontune.training.runs.record import RunRecord
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.sides import Side


def clip_request(
    sides: Sequence[Side], settings: CompareSettings, pretrained: Pretrained
) -> WindowRequest:
    """How to cut real clips for the model: as the first run did, unless the settings differ."""
    trained = next((side.run.record.settings for side in sides if side.run), {})
    return window_request(
        pretrained,
        settings.frames,
        settings.size,
        max_frames=trained.get("max_frames"),
        max_size=trained.get("max_size"),
        buckets=trained.get("buckets") is not False,
    )


def unseen_clips(
    source: str | None, sides: Sequence[Side], request: WindowRequest, most: int, notes: list[str]
) -> list[Clip]:
    """At most `most` clips of `source` that no side trained on. None is the first run's own."""
    runs = [side.run for side in sides if side.run]
    path = Path(source or runs[0].record.source).expanduser()
    if source is None and not path.exists():
        raise InputError(f"The run's clips are no longer at {path}. Name them with --reference.")
    found = plan_dataset(path, request, Cache()).require_usable()
    seen = seen_takes(found, _trained_on(sides, notes))
    offered = [clip for clip in found if clip.is_video]
    if source is None:
        offered = _held_out(offered, runs[0].record)
    unseen = [clip for clip in offered if clip.take not in seen]
    # A LoRA file has no other way to name its clips, whose look it may copy.
    if not unseen and (runs or not offered):
        raise InputError(
            f"{path} has no moving clip that was kept out of training, along with its copies, and "
            "remembering a clip is not learning it. Give other clips with --reference."
        )
    if left_out := len(offered) - len(unseen):
        notes.append(
            f"Clips that were trained on, or are copies of such, are left out: {left_out}."
        )
    chosen = _one_of_each_take(unseen, most, notes)
    return _as_trained(chosen, chosen if source else found, [run.record for run in runs])


def _as_trained(clips: list[Clip], among: list[Clip], records: Sequence[RunRecord]) -> list[Clip]:
    """The clips, steadied if a run's were. A shake would put the look back into the motion loss.

    Args:
        among: The clips, and any others that show which camera moves are meant.
    """
    modes = (record.settings.get("camera", "keep") for record in records)
    if (mode := next((mode for mode in modes if mode != "keep"), None)) is None:
        return clips
    by_name = {clip.name: clip for clip in steadied(among, Cache(), mode)[0]}
    return [by_name[clip.name] for clip in clips]


def _trained_on(sides: Sequence[Side], notes: list[str]) -> list[Footage]:
    # The checkpoints of a run share its clips.
    models = {side.run.folder if side.run else side.weights: side for side in sides}
    known = [(side.name, trained_on(side.weights)) for side in models.values() if side.weights]
    if unknown := " or ".join(dict.fromkeys(name for name, own in known if not own.complete)):
        notes.append(
            f"Not all the clips that {unknown} was trained on are known. If it saw the reference "
            "clips, its gain may be memory rather than learning."
        )
    return [footage for _, own in known for footage in own.footage]


def _held_out(clips: Sequence[Clip], record: RunRecord) -> list[Clip]:
    """Other takes in the same files may have been trained on, which is no news to the user."""
    heldout = [clip for clip in record.clips if clip.heldout]
    files = {clip.digest for clip in heldout}
    other_takes = {clip.take for clip in record.clips} - {clip.take for clip in heldout}
    return [clip for clip in clips if clip.digest in files and clip.take not in other_takes]


def _one_of_each_take(clips: Sequence[Clip], most: int, notes: list[str]) -> list[Clip]:
    """Copies, segments and other cameras of a take are not independent evidence."""
    takes = {clip.take: clip for clip in reversed(clips)}
    chosen = [takes[name] for name in sorted(takes)[:most]]
    domains = {clip.domain for clip in takes.values()}
    if len(domains) <= MOST_DOMAINS and (lost := domains - {"", *(c.domain for c in chosen)}):
        notes.append(
            f"--max-clips {len(chosen)} leaves no clip of these domains: "
            f"{', '.join(sorted(lost))}. Raise it to {len(takes)} to use every clip."
        )
    return chosen
