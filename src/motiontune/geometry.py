"""How frames and pixels map to latents and tokens."""

import re
import reprlib
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from motiontune.errors import InputError

Size: TypeAlias = tuple[int, int]
"""Height and width, in pixels."""

MAX_SIDE = 4096


def parse_size(text: str) -> Size:
    """`"480x832"` as `(480, 832)`."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×*]\s*(\d{1,9})\s*", str(text))
    if match is None:
        shown = reprlib.repr(text)
        raise InputError(f"The size {shown} is not HEIGHTxWIDTH. Write it like 480x832.")
    return int(match[1]), int(match[2])


def evenly_spaced(length: int, count: int) -> list[int]:
    """`count` evenly spaced indices from 0 to `length - 1`. They repeat if `count` is larger."""
    return [round(place) for place in np.linspace(0, length - 1, count).tolist()]


@dataclass(frozen=True)
class Geometry:
    """How much one model's VAE and patches shrink a video.

    The first latent frame holds one frame, and each later one holds `time_stride` frames.
    """

    time_stride: int = 4
    space_stride: int = 8
    patch: int = 2
    max_positions: int = 1024
    """How many latent frames, token rows or token columns the rotary embedding can tell apart."""

    @property
    def token_width(self) -> int:
        """Pixels on a token's side. Heights and widths are multiples of it."""
        return self.space_stride * self.patch

    @property
    def max_frames(self) -> int:
        return (self.max_positions - 1) * self.time_stride + 1

    @property
    def max_side(self) -> int:
        return min(MAX_SIDE, self.max_positions * self.token_width)

    def latent_shape(self, frames: int, size: Size) -> tuple[int, int, int]:
        """Latent frames, rows and columns."""
        height, width = size
        latent_frames = (frames - 1) // self.time_stride + 1
        return latent_frames, height // self.space_stride, width // self.space_stride

    def token_grid(self, frames: int, size: Size) -> tuple[int, int, int]:
        """Token frames, rows and columns."""
        latent_frames, rows, columns = self.latent_shape(frames, size)
        return latent_frames, rows // self.patch, columns // self.patch

    def tokens(self, frames: int, size: Size) -> int:
        latent_frames, rows, columns = self.token_grid(frames, size)
        return latent_frames * rows * columns

    def floor_frames(self, frames: int) -> int:
        """The largest valid frame count that does not exceed `frames`, and at least 1."""
        return max(frames - 1, 0) // self.time_stride * self.time_stride + 1

    def check_frames(self, frames: int) -> None:
        most = self.max_frames
        if nearest := _nearest(frames, 1, most, self.time_stride):
            raise InputError(
                f"This model cannot take {frames} frames: the count must be "
                f"{self.time_stride}n+1, up to {most}. Use {nearest}."
            )

    def check_size(self, size: Size) -> None:
        step, most = self.token_width, self.max_side
        faults = [
            f"a {name} of {side} (use {nearest})"
            for name, side in zip(("height", "width"), size, strict=True)
            if (nearest := _nearest(side, step, most, step))
        ]
        if faults:
            raise InputError(
                f"This model cannot take {' or '.join(faults)}: "
                f"each side must be a multiple of {step}, up to {most}."
            )


def _nearest(value: int, least: int, most: int, step: int) -> str:
    """The valid neighbours of `value` in words, or "" if it is valid itself."""
    below = least + (value - least) // step * step
    if below == value and least <= value <= most:
        return ""
    neighbours = {min(max(candidate, least), most) for candidate in (below, below + step)}
    return " or ".join(map(str, sorted(neighbours)))
