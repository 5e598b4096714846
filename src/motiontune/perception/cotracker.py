"""CoTracker3, from its authors' code and weights. Both are for non-commercial use only."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from motiontune.errors import InputError
from motiontune.files.downloads import download_faults
from motiontune.perception.tracks import Points, Tracks, inside
from motiontune.perception.weights import Weights, load_torch_file
from motiontune.progress import say
from motiontune.video.display import Pixels

if TYPE_CHECKING:
    from torch import nn

WEIGHTS = Weights("CoTracker3", "facebook/cotracker3", ("scaled_offline.pth",))
CODE = "facebookresearch/co-tracker:82e02e8029753ad4ef13cf06be7f4fc5facdda4d"

MOST_FRAMES = 256

TOLERANCE = 1 / 32
"""The cycle error at which a point is lost, as a share of the shorter side.

It is generous, because the round trip spans the whole video.
"""


class CoTracker3:
    """Follows points to the end, then back from where each was last seen.

    The cycle error on arriving at a frame is the distance between the two passes on the frame
    before. A point is lost once the model calls it hidden.
    """

    def __init__(self, weights: Path | None = None, device: str | None = None) -> None:
        say("CoTracker3 is licensed CC BY-NC 4.0: non-commercial use only.")
        self._file = WEIGHTS.locate(weights) / WEIGHTS.files[0]
        self._device = device
        self._lock = threading.Lock()
        self._predictor: nn.Module | None = None

    def __call__(self, frames: Pixels, points: Points) -> Tracks:
        count, height, width = frames.shape[:3]
        if count > MOST_FRAMES:
            raise InputError(
                f"CoTracker3 holds a whole video in memory, and takes up to {MOST_FRAMES} frames, "
                f"not {count}. Trim the video."
            )
        positions = np.tile(points, (count, 1, 1))
        error = np.full((count - 1, len(points)), np.inf, np.float32)
        if error.size:
            positions, visible = self._predict(frames, np.zeros(len(points)), points)
            seen = np.logical_and.accumulate(visible & inside(positions, (height, width)))
            last = np.maximum(seen.sum(0) - 1, 0)
            ends = positions[last, np.arange(len(points))]
            back = self._predict(frames[::-1], count - 1 - last, ends)[0][::-1]
            error[seen[1:]] = np.linalg.norm(back - positions, axis=-1)[:-1][seen[1:]]
        return Tracks(positions, error, (height, width), TOLERANCE * min(height, width))

    def _predict(
        self, frames: Pixels, times: NDArray[np.number], points: Points
    ) -> tuple[Points, NDArray[np.bool_]]:
        """Positions `(T, N, 2)` and visibility `(T, N)` of `points`, given on frames `times`."""
        import torch

        # One video at a time, however many threads ask: each fills much of the device.
        with self._lock:
            if self._predictor is None:
                self._predictor = self._load_predictor()
            device = next(self._predictor.parameters()).device
            video = torch.from_numpy(frames.copy()).to(device).permute(0, 3, 1, 2).float()
            queries = torch.from_numpy(np.column_stack([times, points])).float().to(device)
            positions, visible = self._predictor(video[None], queries=queries[None])
            return positions[0].cpu().numpy(), visible[0].cpu().numpy()

    def _load_predictor(self) -> "nn.Module":
        import torch

        from motiontune.devices import pick_device

        faults: tuple[type[Exception], ...] = (*download_faults(), BadZipFile)
        try:
            # Its code seeds the global generator on import.
            with torch.random.fork_rng(devices=[]):
                predictor = torch.hub.load(
                    CODE,
                    "cotracker3_offline",
                    pretrained=False,
                    trust_repo=True,
                    skip_validation=True,  # It accepts only the tips of branches and tags.
                    verbose=False,
                )
        except faults as error:
            raise InputError(
                f"The code of CoTracker3 ({CODE}) could not be downloaded. Run this once with a "
                f"connection, or copy {torch.hub.get_dir()} from a machine that has."
            ) from error
        load_torch_file(predictor.model, self._file, WEIGHTS.title)
        return predictor.to(pick_device(self._device)).eval()
