"""CoTracker3's code is not ours to ship, so a model with its interface and known answers is
placed where torch.hub keeps it."""

import sys

import numpy as np
import pytest
import torch

from motiontune.errors import InputError
from motiontune.geometry import Geometry
from motiontune.perception.cotracker import CODE, CoTracker3
from motiontune.perception.trackers import load_tracker, tracker_key
from motiontune.tracks.labels import track_labels

# A frame's first pixel holds its time. Points move at the speed in the weights, plus a drift that
# does not reverse with the video, and are hidden beyond x = 40.
HUBCONF = """
import torch

class Predictor(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.Linear(1, 2)

    @torch.no_grad()
    def forward(self, video, queries):
        times, asked = video[0, :, 0, 0, 0], queries[0, :, 0].long()
        elapsed = (times[:, None] - times[asked])[..., None]
        motion = elapsed * self.model.weight[:, 0] + elapsed.abs() * self.model.bias
        tracks = (queries[0, :, 1:] + motion)[None]
        return tracks, tracks[..., 0] <= 40

def cotracker3_offline(pretrained):
    assert not pretrained
    return Predictor()
"""


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    code = tmp_path / "hub" / CODE.replace("/", "_").replace(":", "_")
    code.mkdir(parents=True)
    (code / "hubconf.py").write_text(HUBCONF)
    (tmp_path / "cotracker3").mkdir()
    state = {"weight": torch.tensor([[2.0], [0.0]]), "bias": torch.tensor([0.0, 0.125])}
    torch.save(state, tmp_path / "cotracker3" / "scaled_offline.pth")
    yield tmp_path
    load_tracker.cache_clear()


@pytest.fixture
def frames(sliding):
    frames = sliding((64, 64), (2, 0))
    frames[:, 0, 0, 0] = range(5)
    return frames


def test_each_point_returns_from_where_it_was_last_seen(weights, frames, capsys):
    tracks = CoTracker3(weights, "cpu")(frames, np.float32([[10, 5], [35, 5]]))
    np.testing.assert_allclose(tracks.positions[-1, 0], [18, 5.5])
    np.testing.assert_allclose(
        tracks.cycle_error.T, [[1, 0.75, 0.5, 0.25], [0.5, 0.25, np.inf, np.inf]]
    )
    assert tracks.valid.sum(0).tolist() == [5, 3]
    assert "non-commercial" in capsys.readouterr().err


def test_it_labels_for_training_by_its_name_alone(weights, frames, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(weights))
    labels = track_labels(frames, Geometry(), "cotracker3")
    np.testing.assert_allclose(labels["displacement"][0, 1, 0] * 16, [8, 0.5], atol=1e-4)
    assert not labels["confidence"][0, :, 3].any()


def test_other_weights_give_another_cache_key(weights):
    before = tracker_key("cotracker3", weights)
    (weights / "cotracker3" / "scaled_offline.pth").write_bytes(b"other")
    assert tracker_key("cotracker3", weights) != before


def test_a_long_video_is_refused(weights):
    with pytest.raises(InputError, match="up to 256 frames"):
        CoTracker3(weights)(np.zeros((257, 8, 8, 3), np.uint8), np.ones((1, 2), np.float32))
