import runpy
from pathlib import Path

import numpy as np
import pytest

from motiontune.perception.corners import find_corners
from motiontune.perception.trackers import load_tracker
from motiontune.simulator.clips import draw_clip

RECIPE = Path(__file__).parents[2] / "recipes/score_trackers.py"
tapvid_metrics = runpy.run_path(str(RECIPE))["tapvid_metrics"]


@pytest.mark.parametrize("name", ["klt", "dis"])
def test_tracks_beat_standing_still_on_the_simulators_moving_points(name):
    ours, still = [], []
    for index in range(4):
        clip = draw_clip(seed=5, index=index, extras=("pusher",))
        corners = find_corners(clip.frames[0])
        truth, visible = clip.shot.tracks(corners)
        moving = np.linalg.norm(truth[-1] - truth[0], axis=-1) > 1
        exact = truth[:, moving], visible[:, moving], clip.shot.size
        tracks = load_tracker(name)(clip.frames, corners[moving])
        ours.append(tapvid_metrics(tracks.positions, tracks.valid, *exact)["average_jaccard"])
        still.append(tapvid_metrics(corners[moving], exact[1], *exact)["average_jaccard"])
    assert np.mean(ours) > 0.4 > 2 * np.mean(still)


def test_tapvid_metrics_match_a_case_worked_out_on_paper():
    # At 128 × 64, errors of 1.5 in y and 0.25 in x become 3 and 1 at 256 × 256.
    truth = np.zeros((2, 4, 2), np.float32)
    positions = truth.copy()
    positions[1, 0, 1], positions[1, 1, 0] = 1.5, 0.25
    seen = np.array([[True] * 4, [True, True, True, False]])
    claimed = np.array([[True] * 4, [True, True, False, True]])
    assert tapvid_metrics(positions, claimed, truth, seen, (128, 64)) == pytest.approx(
        {
            "position_accuracy": (1 / 3 + 2 / 3 + 1 + 1 + 1) / 5,
            "occlusion_accuracy": 0.5,
            "average_jaccard": (0 / 6 + 1 / 5 + 3 * 2 / 4) / 5,
        }
    )
