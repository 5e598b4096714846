"""Matched videos at one size and length, since fewer pixels or frames would win unfairly."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motiontune.errors import InputError
from motiontune.evaluation.table import REFERENCE
from motiontune.geometry import Size
from motiontune.video import Video, read_frames, write_video
from motiontune.video.decode import decode, nominal_fps


@dataclass(frozen=True)
class Entry:
    """A video file, and its place in the table."""

    variant: str
    seed: int
    prompt: str
    caption: str
    path: Path
    sampling_seed: int | None = None


class _Form(NamedTuple):
    size: Size
    frames: int
    fps: float


def comparable(entries: Sequence[Entry], folder: Path, notes: list[str]) -> list[Entry]:
    """The entries that can be read, with copies in `folder` of those that had to be cut."""
    forms, faults = {}, {}
    for entry in entries:
        try:
            forms[entry] = _form(entry.path)
        except InputError as fault:
            faults[entry] = fault
    readable = {entry.variant for entry in forms}
    for entry, error in faults.items():
        if entry.variant not in readable:
            raise error
        notes.append(f"A video's scores count as undefined: {error}")
    return list(_alike(forms, folder, notes))


def _alike(forms: Mapping[Entry, _Form], folder: Path, notes: list[str]) -> Iterator[Entry]:
    matched = defaultdict(list)
    for entry, form in forms.items():
        if entry.variant != REFERENCE:
            matched[entry.prompt].append(form)
    for field, remark in (
        ("size", "size are scored at the smallest"),
        ("frames", "length are scored at the shortest"),
        ("fps", "frame rate are scored frame by frame, which is unfair to the lower rate"),
    ):
        if uneven := sum(len({getattr(f, field) for f in own}) > 1 for own in matched.values()):
            notes.append(f"Matched videos of unequal {remark}: {uneven}.")
    for number, (entry, form) in enumerate(forms.items(), start=1):
        own = matched.get(entry.prompt) or next(iter(matched.values()))
        size = min((each.size for each in own), key=lambda size: (size[0] * size[1], size))
        frames = form.frames if entry.variant == REFERENCE else min(each.frames for each in own)
        # A whole set is copied or none of it, so that no side alone is encoded twice.
        if form.size == size and len({(each.size, each.frames) for each in own}) == 1:
            yield entry
            continue
        copy = folder / f"{number:04d}.mp4"
        write_video(Video(read_frames(entry.path, range(frames), size), form.fps), copy)
        yield replace(entry, path=copy)


def _form(path: Path) -> _Form:
    pictures = decode(path)
    first = next(pictures)
    times = np.array([first.time, *(picture.time for picture in pictures)])
    return _Form(first.display.size, len(times), nominal_fps(times, first.header))
