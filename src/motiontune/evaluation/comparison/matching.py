"""Bringing each prompt's videos to one size, length and frame rate before they are scored.

Fewer pixels, fewer frames or a higher rate would win unfairly. The control's video is never
changed, so no contender affects another's result. A contender's video is scaled, thinned and cut to
match it. One that is too short or too slow for that gets no score, which counts against it.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from motiontune.data.resampling import SAME_RATE, resample, sampling_rate
from motiontune.errors import InputError
from motiontune.evaluation.comparison.record import ComparedVideo
from motiontune.evaluation.comparison.table import REFERENCE
from motiontune.files.storage import file_digest
from motiontune.progress import counted
from motiontune.video.read import Form, play_frames, read_form
from motiontune.video.write import write_exact_frames

MOST_MISSING = 0.05
"""The share of the control's frames that a video may lack: tools differ by a frame or so."""

_SHRUNK = "scaled down to the control's size"
_ENLARGED = "enlarged to the control's size, which lowers sharpness"
_THINNED = "thinned to the control's frame rate"
_CUT = "cut to the control's length"
_NEARLY_WHOLE = "scored though a little shorter than the control's"
_TOO_SHORT = "counted as lost for being shorter than the control's"
_TOO_SLOW = "counted as lost for a lower frame rate than the control's"


@dataclass(frozen=True)
class MatchedVideo:
    """A video file, and its place in the table."""

    variant: str
    seed: str
    prompt: str
    caption: str
    path: Path
    sampling_seed: int | None = None

    def recorded(self, folder: Path) -> ComparedVideo:
        """The entry for this video in the record that is kept in `folder`."""
        # Links are resolved, since ".." leads out of the real folder and not out of a link to it.
        path = os.path.relpath(self.path.parent.resolve() / self.path.name, folder.resolve())
        file = {"path": Path(path).as_posix(), "sha256": file_digest(self.path)}
        return ComparedVideo.model_validate(vars(self) | file)


def comparable(
    entries: Sequence[MatchedVideo], folder: Path, notes: list[str]
) -> list[MatchedVideo]:
    """The entries that can be scored, with copies in `folder` of those that had to be changed.

    The first entry's variant is the control. Copies are lossless, so that no side alone is
    smoothed by a second encoding.
    """
    control, forms = entries[0].variant, _readable(entries, notes)
    targets = {entry.prompt: form for entry, form in forms.items() if entry.variant == control}
    unreadable = {entry.prompt for entry in entries if entry.variant == control} - targets.keys()
    kept, remarks = [], Counter[tuple[str, str]]()
    for number, (entry, form) in enumerate(forms.items(), start=1):
        if entry.variant == REFERENCE:
            # A real clip keeps its length. With no matching video, it takes the first one's size.
            target = targets.get(entry.prompt) or next(iter(targets.values()))
            frames = _at_rate(form, target.fps)
        elif entry.prompt in unreadable:
            continue
        else:
            target = targets.get(entry.prompt, form)
            frames = _at_rate(form, target.fps)
            differences = _differences(form, len(frames), target)
            remarks.update((entry.variant, difference) for difference in differences)
            if {_TOO_SHORT, _TOO_SLOW}.intersection(differences):
                continue
            frames = frames[: target.frames]
        if (form.size, form.frames) != (target.size, len(frames)):
            copy, fps = folder / f"{number:04d}.mp4", sampling_rate(form.fps, target.fps)
            write_exact_frames(play_frames(entry.path, frames, target.size), fps, copy)
            entry = replace(entry, path=copy)
        kept.append(entry)
    notes += _notes(remarks)
    return kept


def _readable(entries: Sequence[MatchedVideo], notes: list[str]) -> dict[MatchedVideo, Form]:
    """Each readable video's size, length and rate. It is an error if none is left to judge."""
    forms, faults = {}, {}
    for entry in entries:
        try:
            forms[entry] = read_form(entry.path)
        except InputError as fault:
            faults[entry] = fault
    control, readable = entries[0].variant, {entry.variant for entry in forms}
    has_contender = bool(readable - {control, REFERENCE})
    for entry, error in faults.items():
        needed = entry.variant in (control, REFERENCE) or not has_contender
        if needed and entry.variant not in readable:
            raise error
        notes.append(f"A video's scores count as undefined: {error}")
    return forms


def _at_rate(form: Form, fps: float) -> list[int]:
    """The frames that play at `fps`, or all of them if the video is no faster than that."""
    if sampling_rate(form.fps, fps) == form.fps:
        return list(range(form.frames))
    return list(chain.from_iterable(resample(form.times.tolist(), range(form.frames), fps)))


def _differences(form: Form, frames: int, target: Form) -> list[str]:
    """What becomes of a contender's video, which has this many `frames` at the control's rate."""
    if form.fps * (1 + SAME_RATE) < target.fps:
        return [_TOO_SLOW]
    if target.frames - frames > round(MOST_MISSING * target.frames):
        return [_TOO_SHORT]
    smaller = form.size[0] < target.size[0] or form.size[1] < target.size[1]
    found = {
        _ENLARGED: smaller,
        _SHRUNK: form.size != target.size and not smaller,
        _THINNED: frames < form.frames,
        _CUT: frames > target.frames,
        _NEARLY_WHOLE: frames < target.frames,
    }
    return [difference for difference, applies in found.items() if applies]


def _notes(remarks: Mapping[tuple[str, str], int]) -> list[str]:
    notes = [
        f"{variant} has {counted(count, 'video')} {difference}."
        for (variant, difference), count in remarks.items()
    ]
    if any(difference in (_ENLARGED, _TOO_SHORT, _TOO_SLOW) for _, difference in remarks):
        notes.append("To compare at a side's own size, length and rate, name that side first.")
    return notes
