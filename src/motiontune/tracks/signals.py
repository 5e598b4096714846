"""Auxiliary signals from outside the package, such as depth or pose.

A signal is a target for each token, made once from a clip's pixels. A linear head at the tap
predicts it, and its loss joins L_str. A program adds one with `register`, and an installed package
through an entry point in the group `motiontune.signals`. Importing this does not load torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from motiontune.data.labellers import Labeller
from motiontune.errors import InputError
from motiontune.files.cache import Arrays
from motiontune.geometry import Geometry
from motiontune.settings import choose
from motiontune.video.display import Pixels

if TYPE_CHECKING:
    from torch import Tensor


def mean_squared_error(predicted: "Tensor", target: "Tensor") -> "Tensor":
    return (predicted - target).square().flatten(1).mean(1)


@dataclass(frozen=True)
class Signal:
    name: str
    channels: int
    label: Callable[[Pixels, tuple[int, int, int]], NDArray[np.floating]]
    """From uint8 `(T, H, W, 3)` and the tokens' frames, rows and columns, to `(F, h, w, channels)`.

    Token frame k stands for frame 4k. It is called on several clips at once, in threads.
    """
    loss: Callable[["Tensor", "Tensor"], "Tensor"] = mean_squared_error
    """From the prediction and the labels, both `(B, F, h, w, channels)`, to `(B,)`."""
    version: int = 1
    """Labels are cached by name and version. Raise it whenever `label` changes."""

    def labeller(self, geometry: Geometry) -> Labeller:
        def build(frames: Pixels) -> Arrays:
            grid = geometry.token_grid(len(frames), frames.shape[1:3])
            labels = np.asarray(self.label(frames, grid), np.float32)
            if labels.shape != (*grid, self.channels) or not np.isfinite(labels).all():
                raise InputError(
                    f"The signal {self.name} must give finite labels of shape "
                    f"{(*grid, self.channels)}, and gave {labels.shape}."
                )
            return {"signal": labels}

        key = {"signal": self.name, "version": self.version, "channels": self.channels}
        return Labeller("signals", {**key, "geometry": vars(geometry)}, build)


def register(signal: Signal) -> None:
    if _registry().setdefault(signal.name, signal) is not signal:
        raise InputError(f"The signal name {signal.name!r} is taken. Choose another.")


def find_signal(name: str) -> Signal:
    if not _registry():
        raise InputError(f"There is no signal {name!r}: none is registered.")
    return _registry()[choose("signal", name, _registry())]


@cache
def _registry() -> dict[str, Signal]:
    installed = (entry.load() for entry in entry_points(group="motiontune.signals"))
    return {signal.name: signal for signal in installed}
