"""Score the trackers, and the labels made from them, against the simulator's exact tracks.

python recipes/score_trackers.py [--clips 96] [--size 64x64] [--trackers klt dis]
"""

import json
from collections.abc import Sequence

import numpy as np
import tyro
from numpy.typing import NDArray

from motiontune.geometry import Geometry, Size, parse_size
from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker
from motiontune.perception.tracks import Points, Tracks
from motiontune.progress import bar
from motiontune.simulator.clips import Clip, draw_clip
from motiontune.simulator.motions import MOTIONS
from motiontune.tracks.labels import rasterise, structure_fault, track_hops, track_labels

GEOMETRY = Geometry()
MOVING = 1.0
"""Pixels that a point or token travels from one latent frame to the next, to count as moving."""
THRESHOLDS = np.array([1, 2, 4, 8, 16])
"""TAP-Vid's distances, in pixels of the video scaled to 256 × 256."""


def tapvid_metrics(
    positions: Points,
    visible: NDArray[np.bool_],
    true_positions: Points,
    true_visible: NDArray[np.bool_],
    size: Size,
) -> dict[str, float]:
    """The metrics of TAP-Vid (Doersch et al., 2022), for points queried on the first frame.

    Positions are `(T, N, 2)`, and visibility is `(T, N)`.

    Returns:
        `position_accuracy`: the share of visible points that lie within a threshold, ⟨δ_avg.
        `occlusion_accuracy`: the share of points whose visibility is right.
        `average_jaccard`: TP / (TP + FP + FN), where a true positive is right in both ways.
        The first and the last are means over the thresholds. The query frame is left out.
    """
    offsets = (positions - true_positions)[1:] * 256 / np.array(size[::-1])
    claimed, seen = visible[1:], true_visible[1:]
    right = seen & (np.linalg.norm(offsets, axis=-1) < THRESHOLDS[:, None, None])
    hits, false_claims = (right & claimed).sum((1, 2)), (~right & claimed).sum((1, 2))
    return {
        "position_accuracy": float(right.sum((1, 2)).mean() / seen.sum()),
        "occlusion_accuracy": float((claimed == seen).mean()),
        "average_jaccard": float((hits / (seen.sum() + false_claims)).mean()),
    }


def whole_tracks(clip: Clip, tracker: str) -> list[dict[str, float]]:
    """TAP-Vid's metrics for the first frame's corners: all of them, and those that move."""
    corners = find_corners(clip.frames[0])
    tracks = load_tracker(tracker)(clip.frames, corners)
    truth, visible = clip.shot.tracks(corners)
    moving = np.linalg.norm(truth - truth[0], axis=-1).max(0) > MOVING

    def scored(on: np.ndarray) -> dict[str, float]:
        positions, valid = tracks.positions[:, on], tracks.valid[:, on]
        return tapvid_metrics(positions, valid, truth[:, on], visible[:, on], tracks.size)

    return [scored(on) if on.any() else {} for on in (np.ones_like(moving), moving)]


def labels(clip: Clip, tracker: str) -> dict[str, np.ndarray]:
    """A sample of each quantity, pooled over the steps between latent frames."""
    stride, width = GEOMETRY.time_stride, GEOMETRY.token_width
    grid = GEOMETRY.token_grid(len(clip.frames), clip.shot.size)[1:]
    steps = []
    for k, tracks in enumerate(track_hops(clip.frames, GEOMETRY, tracker)):
        start = k * stride
        truth = clip.shot.tracks(tracks.positions[0], start)[0][start : start + stride + 1]
        moving = np.linalg.norm(truth[-1] - truth[0], axis=-1) > MOVING
        kept = tracks.valid[-1]
        # The same points with the same confidences, had they been followed without error.
        exact = Tracks(
            np.where(kept[:, None], truth, -9), tracks.cycle_error, tracks.size, tracks.tolerance
        )
        (label, confidence), (target, _) = (rasterise(t, grid, width) for t in (tracks, exact))
        token_moves = np.linalg.norm(target, axis=-1) * width > MOVING
        block = clip.shot.mask("block")[start].reshape(grid[0], width, grid[1], width).mean((1, 3))
        steps.append(
            {
                "point_error": np.linalg.norm(tracks.positions[-1] - truth[-1], axis=-1)[
                    moving & kept
                ],
                "token_error": np.linalg.norm(label - target, axis=-1)[token_moves] * width,
                "moving_kept": kept[moving],
                "block_labelled": confidence[block >= 0.25] > 0,
            }
        )
    return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def score_tracker(clips: Sequence[Clip], tracker: str) -> dict[str, object]:
    followed, labelled, passed = [], [], []
    with bar(tracker, len(clips)) as progress:
        for clip in clips:
            followed.append(whole_tracks(clip, tracker))
            labelled.append(labels(clip, tracker))
            passed.append(structure_fault(track_labels(clip.frames, GEOMETRY, tracker)) is None)
            progress.advance()
    pooled = {name: np.concatenate([row[name] for row in labelled]) for name in labelled[0]}
    every, moving = ([row for row in rows if row] for rows in zip(*followed, strict=True))
    return {
        "clips": len(clips),
        "all_corners": {name: np.mean([row[name] for row in every]) for name in every[0]},
        "moving_corners": {name: np.mean([row[name] for row in moving]) for name in moving[0]},
        "labels": {
            "moving_points": len(pooled["point_error"]),
            "median_point_error_px": np.median(pooled["point_error"]),
            "ninth_decile_point_error_px": np.quantile(pooled["point_error"], 0.9),
            "median_token_error_px": np.median(pooled["token_error"]),
            "moving_points_kept": pooled["moving_kept"].mean(),
            "block_tokens_labelled": pooled["block_labelled"].mean(),
            "clips_passing_gate": np.mean(passed),
        },
    }


def main(
    clips: int = 96, size: str = "64x64", trackers: Sequence[str] = ("klt", "dis"), seed: int = 0
) -> None:
    """Print the figures as JSON, for clips that take every motion of the world in turn."""
    world = [draw_clip(seed, i, list(MOTIONS), size=parse_size(size)) for i in range(clips)]
    # A pan moves every corner of the floor. They are many and easy, and would hide the objects'.
    fixed = [clip for clip in world if clip.shot.action.pan is None]
    panning = [clip for clip in world if clip.shot.action.pan is not None]
    figures = {
        f"{tracker}, {camera} camera": score_tracker(group, tracker)
        for tracker in trackers
        for camera, group in (("fixed", fixed), ("panning", panning))
        if group
    }
    print(json.dumps(figures, indent=2, default=float))


if __name__ == "__main__":
    tyro.cli(main)
