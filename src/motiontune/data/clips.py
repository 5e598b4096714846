"""What training will do with one entry, and why."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motiontune.data.cutting import MAX_WINDOWS, choose_frames, frames_of
from motiontune.data.layouts.entries import Entry
from motiontune.data.scans import Source
from motiontune.data.split.takes import Footage
from motiontune.data.windows import Window, WindowRequest
from motiontune.errors import InputError
from motiontune.progress import counted
from motiontune.video import Scan
from motiontune.video.files import is_image


@dataclass(frozen=True)
class Clip:
    """The report on one entry. Size, frames and rate are the file's, as displayed, or 0."""

    path: Path
    name: str
    """The path from the folder or manifest that was given."""
    caption: str
    domain: str
    start: float | None = None
    end: float | None = None
    digest: str = ""
    width: int = 0
    height: int = 0
    frames: int = 0
    fps: float = 0.0
    reason: str | None = None
    """Why it is not used."""
    notes: tuple[str, ...] = ()
    """What the user should know, though it does not stop the clip from being used."""
    windows: tuple[Window, ...] = ()
    footage: tuple[Footage, ...] = ()
    """The frames from its start to its end, by which its copies are found."""
    take: str = ""
    """Shared by the clips that show one performance."""

    @property
    def usable(self) -> bool:
        return bool(self.windows)

    @property
    def is_video(self) -> bool:
        """Whether its windows have more than one frame. A picture's has one."""
        return any(window.frames > 1 for window in self.windows)

    @property
    def middle_window(self) -> Window:
        """The window used for previews and held-out losses, which must be the same every time."""
        return self.windows[len(self.windows) // 2]

    def noting(self, note: str) -> "Clip":
        return replace(self, notes=(*self.notes, note))


def plan_clip(entry: Entry, name: str, source: Source | str, request: WindowRequest) -> Clip:
    """The windows of one entry, given its file's scan or the reason why it has none."""
    clip = Clip(entry.path, name, entry.caption, entry.domain, entry.start, entry.end)
    if isinstance(source, str):
        return replace(clip, reason=source)
    scan, span = frames_of(entry, source.scan, request)
    clip = replace(
        clip,
        digest=source.digest,
        width=scan.width,
        height=scan.height,
        frames=scan.frames,
        fps=scan.fps,
        notes=_notes(entry, scan, span),
        footage=(Footage.of(source.digest, scan, span, entry.group),),
    )
    try:
        is_picture = is_image(entry.path) and scan.frames == 1
        chosen, fps = ([(0,)], request.fps) if is_picture else choose_frames(scan, span, request)
    except InputError as error:
        return replace(clip, reason=f"{error} {entry.uncaptioned or ''}".strip())
    if entry.uncaptioned:
        return replace(clip, reason=entry.uncaptioned)
    size = request.size_for(scan.size)
    windows = tuple(Window(entry.path, source.digest, frames, size, fps) for frames in chosen)
    if len(windows) == MAX_WINDOWS:
        clip = clip.noting(
            f"Long: {MAX_WINDOWS} windows are taken, all with one caption. Split it to use more."
        )
    return replace(clip, windows=windows)


def _notes(entry: Entry, scan: Scan, span: range) -> tuple[str, ...]:
    notes = []
    if scan.is_still(span):
        notes.append("Still: nothing in it moves, so it teaches no motion.")
    cuts = scan.cuts[np.diff(scan.cuts, prepend=-2) > 1]  # Each frame of a dissolve is a cut.
    for kind, frames in (("Cut", cuts), ("Gap", scan.gaps)):
        if times := [f"{scan.times[i]:.2f}" for i in frames if span.start < i < span.stop]:
            more = f" and {len(times) - 5} more" if len(times) > 5 else ""
            notes.append(f"{kind} at {', '.join(times[:5])} s{more}: no window spans one.")
    if scan.damaged:
        notes.append(f"Damaged: only its first {counted(scan.frames, 'frame')} can be read.")
    elif scan.promised > scan.frames:
        notes.append(f"Its header promises {scan.promised} frames, but it shows {scan.frames}.")
    if span and entry.end and entry.end > scan.times[-1] + 2 / scan.fps:
        notes.append(
            f"Its end is given as {entry.end:g} s, but it stops at {scan.times[-1]:.2f} s."
        )
    if span and entry.end_frame and entry.end_frame > scan.frames:
        notes.append(f"Its end is given as frame {entry.end_frame}, but it has {scan.frames}.")
    if scan.hdr:
        notes.append("HDR: it is brought to SDR.")
    if scan.interlaced:
        notes.append("Interlaced: it is deinterlaced.")
    return tuple(notes)
