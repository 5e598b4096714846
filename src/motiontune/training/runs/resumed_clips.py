"""The clips or pairs of a resumed run: those that it recorded, whatever today's rules find.

The user's own changes to them still prevent the run from resuming. Within one release, any
difference from the record must be the user's. Another release may find clips by other rules, so
then only a changed file or caption stops the run, and other differences are just reported.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from motiontune.data.layouts.entries import Locator, clean_text
from motiontune.errors import InputError
from motiontune.files.storage import digest, read_text
from motiontune.training.runs.changes import listed
from motiontune.training.runs.record import ClipRecord, RunRecord, path_within
from motiontune.video.files import content_digest

_ASPECTS = {
    "digest": "content",
    "caption": "caption",
    "prompt": "prompt",
    "domain": "domain",
    "windows": "frames",
    "take": "group",
}


@dataclass(frozen=True)
class ResumedClips:
    clips: list[ClipRecord]
    changes: list[str]
    """What the user has changed. If there is anything, the run cannot resume."""
    notice: str | None = None
    """A message for the user, given once, if another release began the run."""


def listing_hash(found: Sequence[ClipRecord]) -> str:
    return digest([clip.model_dump() for clip in found])


def resume_clips(
    earlier: RunRecord,
    found: Sequence[ClipRecord],
    source: Path,
    cut_anew: Callable[[ClipRecord], ClipRecord | None] = lambda _: None,
) -> ResumedClips:
    """Compare a run's record with the clips that are `found` in `source` today.

    `cut_anew` cuts windows for a clip whose record has none, if it is not among those `found`.
    """
    if earlier.is_of_this_release:
        if earlier.listing != listing_hash(found):
            differences = list(_differences(earlier.clips, found))
            return ResumedClips(earlier.clips, differences or ["the clips are in another order"])
        known = {window.file for clip in found for window in clip.recorded_windows}
        return ResumedClips(earlier.clips, list(_changed_files(earlier, source, known)))

    changes = [*_changed_files(earlier, source, set()), *_changed_by_user(earlier, found, source)]
    clips, lost = _with_windows(earlier.clips, found, cut_anew)
    if all(clip.heldout for clip in clips):
        changes += [f"{name} can no longer be used" for name in lost]
    notice = (
        f"The run began under motiontune {earlier.versions.get('motiontune')}. It keeps its "
        "settings, clips and split. Its windows, pixels and method may differ a little from now on."
    )
    if lost:
        notice += f" These can no longer be used: {listed(lost)}."
    if unlike := list(_differences(clips, found, ("caption", "domain"))):
        notice += f" Only a new run would see that {listed(unlike)}."
    return ResumedClips(clips, list(dict.fromkeys(changes)), notice)


def _with_windows(
    recorded: Sequence[ClipRecord],
    found: Sequence[ClipRecord],
    cut_anew: Callable[[ClipRecord], ClipRecord | None],
) -> tuple[list[ClipRecord], list[str]]:
    """Give today's windows to clips recorded without any. Also name those that now have none."""
    unmatched = defaultdict(list)
    for clip in found:
        unmatched[clip.name].append(clip)
    clips, lost = [], []
    for clip in recorded:
        if clip.recorded_windows:
            clips.append(clip)
            continue
        today = min(unmatched[clip.name], key=lambda c: c.caption != clip.caption, default=None)
        if today:
            unmatched[clip.name].remove(today)
        if today := today or cut_anew(clip):
            kept = {name: getattr(clip, name) for name in ("caption", "domain", "heldout")}
            clips.append(today.model_copy(update=kept))
        else:
            lost.append(clip.name)
    return clips, lost


def _changed_files(earlier: RunRecord, source: Path, known: set[str]) -> Iterator[str]:
    """Say which of the run's files are gone or changed. Those `known` are not hashed again."""
    files = {w.file: w.digest for clip in earlier.clips for w in clip.recorded_windows}
    if earlier.kind == "lora":  # A pair's name is not that of a file.
        files |= {clip.name: clip.digest for clip in earlier.clips}
    for name in sorted(files.keys() - known):
        if not (path := path_within(source, name)).exists():
            yield f"{name} is gone"
        elif content_digest(path) != files[name]:
            yield f"the content of {name} changed"


def _changed_by_user(
    earlier: RunRecord, found: Sequence[ClipRecord], source: Path
) -> Iterator[str]:
    """The differences that must be the user's doing, whichever release wrote the record.

    Those are in a pair's target or instruction, or in a video's caption file. Added or missing
    pairs and WebP files are ignored, since releases differ on which of those they can use.
    """
    if earlier.kind == "editor":
        both = {pair.name for pair in found} & {pair.name for pair in earlier.clips}
        before, now = ([p for p in pairs if p.name in both] for pairs in (earlier.clips, found))
        yield from _differences(before, now, ("digest", "caption"))
        return
    captions, locator = defaultdict(list), Locator()
    for clip in earlier.clips:
        captions[clip.name].append(clip.caption)
    for clip in found:
        path = path_within(source, clip.name)
        text = _own_caption(path, locator)
        as_trained = {text, f"{earlier.trigger} {text}"}
        if clip.caption in as_trained and path.suffix.lower() != ".webp":
            if not captions[clip.name]:
                yield f"{clip.name} was added"
            elif as_trained.isdisjoint(captions[clip.name]):
                yield f"the caption of {clip.name} changed"


def _own_caption(clip: Path, locator: Locator) -> str:
    with suppress(InputError):
        if file := locator.caption_file(clip):
            return clean_text(read_text(file))
    return ""


def _differences(
    before: Sequence[ClipRecord], after: Sequence[ClipRecord], fields: Sequence[str] = (*_ASPECTS,)
) -> Iterator[str]:
    old_names, new_names = ({clip.name for clip in clips} for clips in (before, after))
    yield from (f"{name} was added" for name in sorted(new_names - old_names))
    yield from (f"{name} is gone" for name in sorted(old_names - new_names))
    named = old_names ^ new_names
    for field in fields:
        old, new = ({(c.name, str(getattr(c, field))) for c in clips} for clips in (before, after))
        changed = {name for name, _ in old ^ new} - named
        yield from (f"the {_ASPECTS[field]} of {name} changed" for name in sorted(changed))
        named |= changed
