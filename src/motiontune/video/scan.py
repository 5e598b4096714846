"""Everything that planning needs to know about a file, from one streamed pass."""

from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np
from numpy.typing import NDArray

from motiontune.geometry import Size
from motiontune.video.changes import THUMBNAIL, Changes
from motiontune.video.decode import DamagedVideo, nominal_fps
from motiontune.video.dissolves import dissolve_cuts
from motiontune.video.fingerprint import SIDE, Fingerprint, Sketcher, Sketches, fingerprint
from motiontune.video.hdr import is_hdr
from motiontune.video.read import thumbnails

SCAN_VERSION = 6

_GAP_STEPS = 3.5
_GAP_SECONDS = 0.12


@dataclass(frozen=True, eq=False)
class Scan:
    """A file as a player shows it."""

    height: int
    width: int
    fps: float
    """The rate of the usual step between frames."""
    times: NDArray[np.float64]
    """Each frame's time in seconds, from 0."""
    cuts: NDArray[np.int64]
    """The frames that begin a new shot. Each frame of a dissolve is a shot of its own."""
    moved: NDArray[np.bool_]
    """Per frame, whether the picture has visibly changed."""
    promised: int = 0
    """The header's frame count, or 0 if it has none."""
    damaged: bool = False
    """Whether damage ended the file early. The frames counted here are sound."""
    hdr: bool = False
    interlaced: bool = False
    sketches: Sketches = field(default_factory=lambda: np.empty((0, SIDE, SIDE), np.uint8))
    """Every frame in miniature."""

    @property
    def size(self) -> Size:
        return self.height, self.width

    @property
    def frames(self) -> int:
        return len(self.times)

    @property
    def gaps(self) -> NDArray[np.int64]:
        """The frames that come after a pause in the recording, longer than a few dropped frames."""
        return np.flatnonzero(np.diff(self.times) > max(_GAP_STEPS / self.fps, _GAP_SECONDS)) + 1

    def is_still(self, span: range) -> bool:
        """Whether these are several frames, and none differs visibly from the first."""
        return len(span) > 1 and not self.moved[span.start + 1 : span.stop].any()

    def fingerprint(self, span: range) -> Fingerprint:
        """What `find_copies` needs to know of these frames."""
        frames = slice(span.start, span.stop)
        return fingerprint(self.sketches[frames], self.times[frames], self.fps)


def scan_video(path: str | Path, stop: Event | None = None) -> Scan:
    """Decode a video, a picture or a folder of frames once, holding one frame at a time.

    Another thread may abandon the scan by setting `stop`.
    """
    changes, sketcher, damaged = Changes(), Sketcher(), True
    times: list[float] = []
    with suppress(DamagedVideo):
        for picture, thumbnail in thumbnails(Path(path), THUMBNAIL):
            if stop and stop.is_set():
                raise CancelledError
            if not times:
                first = picture
            changes.add(thumbnail)
            sketcher.add(thumbnail)
            times.append(picture.time)
        damaged = False
    sketches = sketcher.finish()
    return Scan(
        *first.display.size,
        fps=nominal_fps(np.array(times), first.header),
        times=np.array(times),
        cuts=np.union1d(changes.cuts(), dissolve_cuts(sketches)),
        moved=changes.moved(),
        promised=first.header.frames,
        damaged=damaged,
        hdr=is_hdr(first.frame),
        interlaced=first.frame.interlaced_frame,
        sketches=sketches,
    )
