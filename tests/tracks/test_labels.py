import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune.files.cache import Cache
from motiontune.geometry import Geometry
from motiontune.perception.tracks import Tracks
from motiontune.simulator.clips import draw_clip
from motiontune.simulator.motions import MOTIONS
from motiontune.tracks.labels import (
    labels_key,
    rasterise,
    structure_fault,
    track_hops,
    track_labeller,
    track_labels,
)

GEOMETRY = Geometry()


@pytest.fixture(scope="module")
def clips():
    # A fixed camera, so that only objects move: a pan's many floor points are the easy ones.
    extras = [(), ("pusher",), ("bar",)]
    return [draw_clip(7, i, list(MOTIONS), extras=extras[i % 3]) for i in range(12)]


def square_frames(lefts, size=(32, 64)):
    frames = np.zeros((len(lefts), *size, 3), np.uint8)
    for frame, left in zip(frames, lefts, strict=True):
        frame[20:28, max(left, 0) : max(left + 8, 0)] = 255
    return frames


@pytest.mark.parametrize("tracker", ["klt", "dis"])
def test_kept_labels_of_moving_points_are_within_half_a_pixel_of_the_simulators(clips, tracker):
    errors, kept = [], []
    for clip in clips:
        for k, tracks in enumerate(track_hops(clip.frames, GEOMETRY, tracker)):
            truth = clip.shot.tracks(tracks.positions[0], frame=4 * k)[0][4 * k + 4]
            moving = np.linalg.norm(truth - tracks.positions[0], axis=-1) > 1
            errors += list(np.linalg.norm(tracks.positions[-1] - truth, axis=-1)[moving])
            kept += list(tracks.valid[-1, moving])
    assert len(errors) > 150
    assert np.mean(kept) > 0.6
    assert np.median(np.array(errors)[kept]) < 0.5


def test_the_simulators_clips_pass_the_gate_with_the_block_labelled(clips):
    labelled = []
    for clip in clips:
        labels = track_labels(clip.frames, GEOMETRY, "klt")
        assert structure_fault(labels) is None
        share = clip.shot.mask()[:-1:4].reshape(4, 4, 16, 4, 16).mean((2, 4))
        labelled += list(labels["confidence"][share >= 0.25] > 0)
    assert np.mean(labelled) > 0.9


def test_a_label_is_the_move_to_the_next_latent_frame_in_token_widths():
    labels = track_labels(square_frames([20, 21, 22, 23, 24, 24, 24, 23, 22]), GEOMETRY, "klt")
    assert labels["displacement"].dtype == labels["confidence"].dtype == np.float32
    assert np.argwhere(labels["confidence"]).tolist() == [[0, 1, 1], [1, 1, 1]]
    expected = np.zeros((2, 2, 4, 2))
    expected[:, 1, 1, 0] = 4 / 16, -2 / 16
    np.testing.assert_allclose(labels["displacement"], expected, atol=0.005)


def test_something_that_enters_later_is_labelled():
    labels = track_labels(square_frames(range(-12, 14, 2)), GEOMETRY, "klt")
    assert not labels["confidence"][0].any()
    np.testing.assert_allclose(labels["displacement"][2, 1, 0], [0.5, 0], atol=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), count=st.integers(0, 40))
def test_a_token_takes_the_confidence_weighted_mean_of_its_kept_points(seed, count):
    random = np.random.default_rng(seed)
    positions = random.uniform(-2, (50, 34), (2, count, 2)).astype(np.float32)
    error = random.uniform(0, 1.5, (1, count)).astype(np.float32)
    displacement, confidence = rasterise(Tracks(positions, error, (32, 48), 1.0), (2, 3), 16)

    pixels = np.round(positions)
    kept = (error[0] < 1) & ((pixels >= 0) & (pixels < (48, 32))).all((0, 2))
    for row, column in np.ndindex(2, 3):
        mine = kept & (pixels[0] // 16 == (column, row)).all(-1)
        weights, moves = 1 - error[0, mine], (positions[1] - positions[0])[mine] / 16
        expected = (*np.average(moves, 0, weights), weights.mean()) if mine.any() else (0, 0, 0)
        found = (*displacement[row, column], confidence[row, column])
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_single_frame_has_empty_labels_that_can_be_cached(clips):
    key = labels_key(GEOMETRY, "klt")
    Cache().put("labels", key, track_labels(clips[0].frames[:1], GEOMETRY, "klt"))
    labels = Cache().get("labels", key)
    assert labels["displacement"].shape == (0, 4, 4, 2)
    assert "single frame" in structure_fault(labels)


def test_the_gate_tells_a_blank_clip_from_one_that_cannot_be_followed():
    blank = np.full((9, 64, 64, 3), 128, np.uint8)
    noise = np.random.default_rng(0).integers(0, 256, blank.shape, np.uint8)
    assert "too little texture" in structure_fault(track_labels(blank, GEOMETRY, "klt"))
    assert "flickers" in structure_fault(track_labels(noise, GEOMETRY, "klt"))


def test_the_cache_key_changes_with_the_tracker_and_the_grid():
    key = labels_key(GEOMETRY, "klt")
    assert labels_key(GEOMETRY, "dis") != key != labels_key(Geometry(space_stride=16), "klt")


@pytest.mark.parametrize(
    ("confident", "valid"), [((8, 0, 8, 0), True), ((7, 7, 8, 7), False), ((0, 0, 0, 20), False)]
)
def test_valid_structure_is_eight_tracks_of_confidence_a_half_in_half_of_the_steps(
    monkeypatch, confident, valid
):
    def hop(count):
        """Twenty kept points, of confidence 0.5 or 0.45."""
        errors = np.float32([[0.5] * count + [0.55] * (20 - count)])
        return Tracks(np.ones((2, 20, 2), np.float32), errors, (32, 32), 1.0)

    monkeypatch.setattr("motiontune.tracks.labels.track_hops", lambda *_: map(hop, confident))
    labels = track_labeller(GEOMETRY, "klt").build(np.zeros((17, 32, 32, 3), np.uint8))
    assert labels["valid"] == valid
