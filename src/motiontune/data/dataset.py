"""The one rule, shared by `check` and `train`, for what is trained on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from statistics import median_low

from motiontune.data.clips import Clip, plan_clip
from motiontune.data.layouts.entries import SHARED_CAPTION
from motiontune.data.layouts.folders import find_entries, name_within
from motiontune.data.scans import scan_sources
from motiontune.data.split.takes import Footage, name_takes
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.tables import abridged
from motiontune.progress import counted

_ODD_RATE = 1.2
_LISTED = 30


@dataclass(frozen=True)
class Dataset:
    source: Path
    clips: tuple[Clip, ...]
    """Every entry that was found, usable or not."""
    fps: float
    """The rate that training really learns: that of the median clip, after thinning."""
    others: tuple[Path, ...] = ()
    """Files in the folder that are neither clips nor their captions."""
    skipped: tuple[Path, ...] = ()
    """Runs and comparisons in the folder, which were not entered."""
    sharing: tuple[str, ...] = ()
    """The names of the usable clips that take their caption from default.txt."""

    @property
    def usable(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.usable]

    def require_usable(self) -> list[Clip]:
        """The usable clips. If there are none, the error says what was seen, and why not."""
        if not self.usable:
            raise InputError(self.why_empty())
        return self.usable

    def remarks(self) -> list[str]:
        """A line for each clip that is passed over, then for each that has notes."""
        ranked = sorted(self.clips, key=lambda clip: clip.usable)
        lines = [f"{clip.name}: {remark}" for clip in ranked if (remark := _remark(clip))]
        return shortened(lines, _LISTED)

    def notes(self) -> Iterator[str]:
        """Notes on the folder as a whole, rather than on one clip."""
        if self.sharing:
            count = counted(len(self.sharing), "clip")
            yield f"{SHARED_CAPTION} is the caption of {count}, such as {self.sharing[0]}."
        if names := [f"{name_within(self.source, path)}/" for path in self.skipped]:
            yield (
                f"Passed over, as runs or comparisons: {', '.join(abridged(names, 8))}. "
                "Move out any clips of yours."
            )

    def passed_over(self) -> str:
        """A sentence that counts and names the files that are neither clips nor captions."""
        kinds = Counter(path.suffix.lower() or "with no suffix" for path in self.others)
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8))
        names = ", ".join(name_within(self.source, path) for path in self.others[:8])
        return f"Passed over, as neither clips nor their captions ({counts}), such as: {names}."

    def why_empty(self) -> str:
        lines = [f"There is nothing to train on in {self.source}."]
        lines += [f"  {line}" for line in (*self.remarks(), *self.notes())]
        if self.others:
            lines.append(f"  {self.passed_over()}")
        elif not (self.clips or self.skipped):
            lines.append("  The folder is empty.")
        lines.append("Give a folder of videos, each with a same-named .txt caption, or a manifest.")
        return "\n".join(lines)


def plan_dataset(clips: Path, request: WindowRequest, cache: Cache) -> Dataset:
    """Find, scan and cut into windows the clips of a folder or a manifest."""
    entries, unused = find_entries(clips)
    sources = scan_sources((entry.path for entry in entries if not entry.missing), cache)
    planned = [
        plan_clip(
            entry, name_within(clips, entry.path), entry.missing or sources[entry.path], request
        )
        for entry in entries
    ]
    rates = [clip.windows[0].fps for clip in planned if clip.usable and clip.frames > 1]
    fps = median_low(rates) if rates else request.fps
    planned = [_note_rate(clip, fps) for clip in _note_copies(_with_takes(planned))]
    sharing = tuple(c.name for c, e in zip(planned, entries, strict=True) if c.usable and e.shared)
    others, skipped = tuple(filterfalse(Path.is_dir, unused)), tuple(filter(Path.is_dir, unused))
    return Dataset(clips, tuple(planned), fps, others, skipped, sharing)


def shortened(remarks: list[str], most: int) -> list[str]:
    """The first `most` remarks about clips, and where to find the rest."""
    return abridged(remarks, most, "... and {} more, which `motiontune check` lists.")


def _remark(clip: Clip) -> str:
    return " ".join(clip.notes if clip.usable else (f"Not used. {clip.reason}", *clip.notes))


def _with_takes(clips: list[Clip]) -> list[Clip]:
    takes = iter(name_takes([clip for clip in clips if clip.usable]))
    return [replace(clip, take=next(takes)) if clip.usable else clip for clip in clips]


def _note_copies(clips: list[Clip]) -> Iterator[Clip]:
    """Name each copy of an earlier entry. A file that is listed with a new caption is no copy."""
    first_of_frames: dict[tuple[Footage, ...], Clip] = {}
    first_of_take: dict[str, Clip] = {}
    for clip in clips:
        twin = first_of_frames.setdefault(clip.footage, clip) if clip.footage else clip
        ungrouped = clip.take and not clip.footage[0].group
        original = first_of_take.setdefault(clip.take, clip) if ungrouped else clip
        if twin is not clip and (twin.path != clip.path or twin.caption == clip.caption):
            yield clip.noting(f"Duplicate of {twin.name}: the same frames count twice.")
        elif original.digest != clip.digest:
            yield clip.noting(f"Copy of {original.name}: both are trained on, or both held out.")
        else:
            yield clip


def _note_rate(clip: Clip, fps: float) -> Clip:
    if not clip.usable or clip.frames == 1:
        return clip
    own = clip.windows[0].fps
    if max(own / fps, fps / own) <= _ODD_RATE:
        return clip
    return clip.noting(
        f"Odd frame rate: it trains at {own:.4g} fps among clips at {fps:.4g}, so its motion is "
        f"learned {max(own / fps, fps / own):.1f} times too {'fast' if own < fps else 'slow'}."
    )
