"""Track labels on the token grid, and the check that a window's tracks can be trusted.

Latent frame k stands for pixel frame 4k. Corners are found anew on each such frame, so that
things that enter are labelled, and followed to the next. With confidences c_p and displacements
d_p of the kept points p that start inside token i:

    d_i = Σ c_p d_p / Σ c_p / token width        c_i = mean c_p

A token with no kept point is invisible, and has c_i = 0. The last latent frame has no target.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from motiontune.data.labellers import Labeller
from motiontune.files.cache import Arrays
from motiontune.geometry import Geometry
from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker, tracker_key
from motiontune.perception.tracks import Tracks
from motiontune.progress import counted
from motiontune.video.display import Pixels

LABELS_VERSION = 1

CORNERS_PER_TOKEN = 16
MOST_CORNERS = 2000

CONFIDENT = 0.5
LEAST_TRACKS = 8
"""Confident tracks from one latent frame to the next, for that step to have valid structure."""


def labels_key(geometry: Geometry, tracker: str) -> dict[str, object]:
    """All that shapes the labels of given frames, for a cache key."""
    strides = [geometry.time_stride, geometry.token_width]
    return {
        "labels": LABELS_VERSION,
        "strides": strides,
        "gate": [CONFIDENT, LEAST_TRACKS],
        **tracker_key(tracker),
    }


def track_labeller(geometry: Geometry, tracker: str) -> Labeller:
    """The labels that training needs. `valid` says whether the tracks pass their check."""

    def build(frames: Pixels) -> Arrays:
        labels = track_labels(frames, geometry, tracker)
        return {**labels, "valid": np.array(structure_fault(labels) is None)}

    return Labeller("gated-tracks", labels_key(geometry, tracker), build)


def track_labels(frames: Pixels, geometry: Geometry, tracker: str = "klt") -> Arrays:
    """Labels for exactly the pixels that the VAE encodes, with F latent frames of h × w tokens.

    Returns:
        `displacement`: `(F − 1, h, w, 2)`, as `(x, y)` in token widths.
        `confidence`: `(F − 1, h, w)`, in [0, 1].
        `corners`, `confident`: `(F − 1,)`, the points found, and those followed with confidence.
    """
    count, height, width = frames.shape[:3]
    latent_frames, rows, columns = geometry.token_grid(count, (height, width))
    steps = latent_frames - 1
    displacement = np.zeros((steps, rows, columns, 2), np.float32)
    confidence = np.zeros((steps, rows, columns), np.float32)
    corners, confident = np.zeros(steps, np.int32), np.zeros(steps, np.int32)
    for k, tracks in enumerate(track_hops(frames, geometry, tracker)):
        displacement[k], confidence[k] = rasterise(tracks, (rows, columns), geometry.token_width)
        corners[k] = tracks.valid.shape[1]
        confident[k] = (tracks.confidence[-1] >= CONFIDENT).sum()
    return {
        "displacement": displacement,
        "confidence": confidence,
        "corners": corners,
        "confident": confident,
    }


def track_hops(frames: Pixels, geometry: Geometry, tracker: str = "klt") -> Iterator[Tracks]:
    """The corners of each latent frame but the last, followed to the next."""
    follow = load_tracker(tracker)
    height, width = frames.shape[1:3]
    most = min(MOST_CORNERS, CORNERS_PER_TOKEN * geometry.tokens(1, (height, width)))
    stride = geometry.time_stride
    for start in range(0, len(frames) - stride, stride):
        yield follow(frames[start : start + stride + 1], find_corners(frames[start], most))


def rasterise(
    tracks: Tracks, grid: tuple[int, int], token_width: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each token's displacement `(h, w, 2)` and confidence `(h, w)`, from first frame to last."""
    kept = tracks.valid[-1]
    start, end = tracks.positions[0, kept], tracks.positions[-1, kept]
    weight = tracks.confidence[-1, kept]
    column, row = ((start + 0.5) // token_width).astype(int).T

    sums = np.zeros((*grid, 4), np.float32)
    terms = np.column_stack([weight[:, None] * (end - start), weight, np.ones_like(weight)])
    np.add.at(sums, (row, column), terms)
    moved, total, points = sums[..., :2], sums[..., 2], sums[..., 3]
    displacement = moved / np.where(total > 0, total, 1)[..., None] / token_width
    return displacement.astype(np.float32), (total / np.maximum(points, 1)).astype(np.float32)


def structure_fault(labels: Arrays) -> str | None:
    """Why a window's tracks cannot supervise training, or None if they can.

    At least half of its steps between latent frames need `LEAST_TRACKS` confident tracks.
    """
    corners, confident = labels["corners"], labels["confident"]
    if not len(corners):
        return "it is a single frame, so there is no motion to track"
    if np.mean(confident >= LEAST_TRACKS) >= 0.5:
        return None
    if np.mean(corners >= LEAST_TRACKS) < 0.5:
        return (
            "it has too little texture to track "
            f"(about {counted(round(np.median(corners)), 'corner')} a frame, "
            f"and {LEAST_TRACKS} are needed)"
        )
    return (
        f"it moves too fast, or blurs or flickers too much, to track (about "
        f"{np.median(confident):.0f} of {np.median(corners):.0f} points can be followed, and "
        f"{LEAST_TRACKS} are needed)"
    )
