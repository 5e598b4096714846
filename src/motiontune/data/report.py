"""What `check` says: the plan for each clip, and totals by domain."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.data.clips import Clip
from motiontune.files.tables import aligned
from motiontune.progress import counted


@dataclass(frozen=True)
class CheckedWindow:
    first: int
    last: int
    """Frame numbers in the file, from 0."""
    frames: int
    height: int
    width: int
    fps: float
    tracked: bool
    """Whether its tracks can supervise training. If not, it still trains the flow loss."""


@dataclass(frozen=True)
class CheckedClip:
    """Size, frames and rate are the file's, as displayed, or 0 if it cannot be read."""

    path: str
    name: str
    caption: str
    domain: str
    start: float | None
    end: float | None
    width: int
    height: int
    frames: int
    fps: float
    usable: bool
    reason: str | None
    notes: list[str]
    heldout: bool
    windows: list[CheckedWindow]

    @classmethod
    def of(cls, clip: Clip, heldout: bool, track_faults: Sequence[str | None]) -> "CheckedClip":
        """`track_faults` says, for each window, why its tracks are not valid."""
        notes = list(clip.notes)
        if clip.frames > 1 and (faults := list(filter(None, track_faults))):
            windows = len(track_faults)
            share = f" in {len(faults)} of {windows} windows" if windows > 1 else ""
            notes.append(f"Few tracks{share}: {faults[0]}. It trains without the track loss there.")
        return cls(
            path=_printable(clip.path),
            name=_printable(clip.name),
            caption=clip.caption,
            domain=clip.domain,
            start=clip.start,
            end=clip.end,
            width=clip.width,
            height=clip.height,
            frames=clip.frames,
            fps=clip.fps,
            usable=clip.usable,
            reason=clip.reason and _printable(clip.reason),
            notes=list(map(_printable, notes)),
            heldout=heldout,
            windows=[
                CheckedWindow(w.indices[0], w.indices[-1], w.frames, *w.size, w.fps, not fault)
                for w, fault in zip(clip.windows, track_faults, strict=True)
            ],
        )

    @property
    def status(self) -> str:
        return "held out" if self.heldout else "used" if self.usable else "not used"

    @property
    def plan(self) -> str:
        """Such as "2 × 81 frames at 480x832"."""
        if not self.windows:
            return ""
        counts = Counter(window.frames for window in self.windows)
        lengths = ", ".join(f"{n} × {each}" if n > 1 else str(each) for each, n in counts.items())
        unit = "frame" if lengths == "1" else "frames"
        return f"{lengths} {unit} at {self.windows[0].height}x{self.windows[0].width}"

    @property
    def remarks(self) -> list[str]:
        return [self.reason, *self.notes] if self.reason else self.notes


@dataclass(frozen=True)
class DomainTotal:
    domain: str
    found: int
    usable: int
    heldout: int
    windows: int
    tracked: int
    seconds: float

    @classmethod
    def of(cls, domain: str, clips: Sequence[CheckedClip]) -> "DomainTotal":
        windows = [window for clip in clips for window in clip.windows]
        return cls(
            domain,
            found=len(clips),
            usable=sum(clip.usable for clip in clips),
            heldout=sum(clip.heldout for clip in clips),
            windows=len(windows),
            tracked=sum(window.tracked for window in windows),
            seconds=sum(window.frames / window.fps for window in windows),
        )

    @classmethod
    def by_domain(cls, clips: Sequence[CheckedClip]) -> list["DomainTotal"]:
        domains = defaultdict(list)
        for clip in clips:
            domains[clip.domain].append(clip)
        return [cls.of(domain, domains[domain]) for domain in sorted(domains)]

    def cells(self) -> list[str]:
        counts = self.found, self.usable, self.heldout, self.windows, self.tracked
        return [self.domain or "(top level)", *map(str, counts), f"{self.seconds:.1f}"]


@dataclass(frozen=True)
class Checked:
    clips: list[CheckedClip]
    domains: list[DomainTotal]
    fps: float
    """The rate that training would learn."""
    model: str
    page: str

    @property
    def headline(self) -> str:
        total = DomainTotal.of("", self.clips)
        if not total.usable:
            return f"No clip can be used, of {total.found} found."
        held = f"{total.heldout} held out" if total.heldout else "nothing held out"
        return (
            f"{total.usable} of {counted(total.found, 'clip')} can be used, at "
            f"{self.fps:.4g} fps, with {held}."
        )

    def totals(self) -> list[list[str]]:
        """A table of text, with its header."""
        overall = [DomainTotal.of("All", self.clips)] if len(self.domains) > 1 else []
        header = ["Domain", "Clips", "Usable", "Held out", "Windows", "Tracked", "Seconds"]
        return [header, *(total.cells() for total in (*self.domains, *overall))]

    def __str__(self) -> str:
        lines = []
        # What needs attention comes last, where a terminal leaves it in sight.
        for clip in sorted(self.clips, key=lambda clip: (not clip.usable, bool(clip.notes))):
            lines.append(f"{clip.status:8}  {clip.name}  {clip.plan}".rstrip())
            lines += [f"{'':10}  {remark}" for remark in clip.remarks]
        ending = [self.headline, f"Sizes are height by width. To see the clips, open {self.page}"]
        return "\n".join([*lines, "", aligned(self.totals(), left=[0]), "", *ending]).lstrip()


def _printable(text: str | Path) -> str:
    """`text`, with an escape for each byte of a file's name that is not valid text."""
    return str(text).encode(errors="backslashreplace").decode()
