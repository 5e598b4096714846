"""What a metric is.

A reader turns each video into a reading, a few arrays, which are cached by content. A `Metric`
turns readings into a number. Metrics that name the same reader share its work.

A `FrameReader` is given one frame at a time, so it suits a video of any length. A `Reader` is given
the whole video, which must fit in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from motiontune.files.cache import Arrays, Key
from motiontune.video import Video
from motiontune.video.decode import MAX_FRAMES, MAX_PIXELS
from motiontune.video.display import Pixels

Better: TypeAlias = Literal["lower", "higher"]
Pairing: TypeAlias = Literal["difference", "log_ratio"]


@dataclass(frozen=True)
class Resources:
    """Where learned metrics find what they need."""

    weights: Path | None = None
    """A folder with a sub-folder for each model. Without it, weights are downloaded by name."""
    device: str | None = None
    vbench: Path | None = None
    """The virtual or conda environment in which VBench is installed."""
    _started: dict[object, "AnyReader"] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def start(self, reader: Callable[["Resources"], "AnyReader"]) -> "AnyReader":
        """Start a reader once. Its model then stays loaded for as long as this object lives."""
        if reader not in self._started:
            self._started[reader] = reader(self)
        return self._started[reader]

    @classmethod
    def given(
        cls, weights: str | Path | None, device: str | None, vbench: str | Path | None
    ) -> Self:
        """From paths as a user types them."""
        folders = [Path(path).expanduser() if path else None for path in (weights, vbench)]
        return cls(folders[0], device, folders[1])


@dataclass(frozen=True)
class Reader:
    key: Key | None
    """Every setting that affects a reading, for the cache's key. None turns the cache off."""
    prepare: Callable[[Video, Path], Any]
    """Takes a decoded video and its file. It runs on several videos at once, in threads."""
    finish: Callable[[list[Any]], list[Arrays]] = list
    """Takes up to `batch` results of `prepare`. By default they are the readings already."""
    batch: int = 1


class Meter(ABC):
    """Measures one video as its frames arrive, and keeps no more than a few of them."""

    def wants(self, index: int) -> bool:
        """Whether to be given the frame of this number. Unwanted frames cost less to read."""
        return True

    @abstractmethod
    def add(self, frame: Pixels) -> None:
        """Take the next frame: RGB, uint8, `(H, W, 3)`. Other meters share it, so never edit it."""

    @abstractmethod
    def result(self) -> Any:
        """What was measured. It is asked for once, after the last frame."""


@dataclass(frozen=True)
class FrameReader:
    key: Key | None
    """Every setting that affects a reading, for the cache's key. None turns the cache off."""
    meter: Callable[[Path], Meter]
    """Makes a new meter for a file. Several videos are measured at once, in threads."""
    finish: Callable[[list[Any]], list[Arrays]] = list
    """Takes the results of up to `batch` meters. By default they are the readings already."""
    batch: int = 1
    most_frames: int = MAX_FRAMES
    """A longer video is refused. Set it if a meter keeps much for each frame."""
    most_pixels: int = MAX_FRAMES * MAX_PIXELS
    """A video with more pixels in all its frames is refused. Set it if a meter is slow."""


AnyReader: TypeAlias = Reader | FrameReader


@dataclass(frozen=True, kw_only=True)
class Metric:
    """Use one of the three kinds below. A value of None or NaN means undefined."""

    name: str
    about: str
    """What it measures, in a sentence."""
    reader: Callable[[Resources], AnyReader]
    better: Better | None
    """None where neither direction is better in itself."""
    pairing: Pairing = "difference"
    """How a contender is compared with a control: by mean difference, or by median log ratio."""
    family: str | None = None
    """A name that asks for this metric together with its siblings."""
    defined_on_blank: bool = False
    """Whether a blank video gets a value. It is perfectly steady, so it would win most metrics."""


@dataclass(frozen=True, kw_only=True)
class VideoMetric(Metric):
    """A number for each video."""

    value: Callable[[Arrays], float | None]


@dataclass(frozen=True, kw_only=True)
class ReferenceMetric(Metric):
    """A number for each video, against the readings of the reference clips."""

    value: Callable[[Arrays, Sequence[Arrays]], float | None]


@dataclass(frozen=True, kw_only=True)
class SetMetric(Metric):
    """One number for all the videos, against the reference clips. It is descriptive only."""

    value: Callable[[Sequence[Arrays], Sequence[Arrays]], float | None]


def pixel_metric(
    name: str,
    measure: Callable[[Video], float | None],
    *,
    about: str,
    better: Better | None,
    pairing: Pairing = "difference",
    version: int | None = None,
    defined_on_blank: bool = False,
) -> VideoMetric:
    """A metric that is a plain function of one whole video.

    Its values are cached only if it has a `version`. Raise that whenever `measure` changes.
    """
    reader = Reader(
        key=None if version is None else {"metric": name, "version": version},
        prepare=lambda video, _: {"value": np.array(measure(video), np.float64)},
    )
    return VideoMetric(
        name=name,
        about=about,
        reader=lambda _: reader,
        value=lambda reading: reading["value"].item(),
        better=better,
        pairing=pairing,
        defined_on_blank=defined_on_blank,
    )
