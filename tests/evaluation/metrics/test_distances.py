from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg
from scipy.spatial import distance

from motiontune.evaluation.metrics.consistency import consistency
from motiontune.evaluation.metrics.fvd import frechet_distance
from motiontune.evaluation.metrics.likeness import mmd, nearest_distance
from motiontune.evaluation.metrics.registry import metrics

seeded = settings(max_examples=20, deadline=None, derandomize=True)


def readings(features):
    return [{"features": row} for row in features]


def unit(seed, count):
    features = np.random.default_rng(seed).normal(size=(count, 8))
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@seeded
@given(seed=st.integers(0, 10**6))
def test_frechet_distance_equals_the_matrix_root_formula_at_full_rank(seed):
    random = np.random.default_rng(seed)
    x, y = (random.normal(size=(n, 6)) @ random.normal(size=(6, 6)) + n / 50 for n in (40, 70))
    cx, cy = np.cov(x.T), np.cov(y.T)
    spread = np.trace(cx + cy - 2 * linalg.sqrtm(cx @ cy).real)
    assert frechet_distance(x, y) == pytest.approx(((x.mean(0) - y.mean(0)) ** 2).sum() + spread)


def test_frechet_distance_is_exact_with_fewer_samples_than_dimensions():
    x = np.random.default_rng(0).normal(size=(5, 400))
    assert frechet_distance(x, x) == pytest.approx(0, abs=1e-9)
    assert frechet_distance(x, x + 0.5) == pytest.approx(100)
    assert frechet_distance(x[:1], x) is None


def test_real_clips_reach_the_floor_and_other_clips_do_not():
    real, alike = np.random.default_rng(0).normal(size=(2, 40, 400))
    floor, matched = (metrics()[name].value for name in ("fvd_floor", "fvd_matched"))
    level = floor(readings(alike[:8]), readings(real))
    assert level > 100
    assert matched(readings(alike[:8]), readings(real)) == pytest.approx(level, rel=0.05)
    assert matched(readings(alike[:8] + 1), readings(real)) > level + 300
    assert floor(readings(alike[:8]), readings(real[::-1])) == level
    assert floor(readings(alike), readings(real[:3])) is None


@seeded
@given(seed=st.integers(0, 10**6), n=st.integers(2, 6), m=st.integers(2, 6))
def test_mmd_equals_its_sums_over_pairs(seed, n, m):
    x, y = unit(seed, n), unit(seed + 1, m)
    bandwidth = np.median(distance.pdist(y, "sqeuclidean"))

    def mean_kernel(pairs):
        return np.mean([np.exp(-distance.sqeuclidean(a, b) / bandwidth) for a, b in pairs])

    within = mean_kernel(permutations(x, 2)) + mean_kernel(permutations(y, 2))
    assert mmd(readings(x), readings(y)) == pytest.approx(within - 2 * mean_kernel(product(x, y)))


def test_mmd_is_undefined_for_one_video_or_a_reference_of_copies():
    assert mmd(readings(unit(0, 1)), readings(unit(1, 4))) is None
    assert mmd(readings(unit(0, 4)), readings(unit(1, 1).repeat(4, axis=0))) is None


def test_the_distance_to_the_reference_is_to_its_nearest_clip():
    x, y = unit(0, 1), unit(1, 9)
    expected = distance.cdist(x, y, "cosine").min()
    assert nearest_distance(readings(x)[0], readings(y)) == pytest.approx(expected)


def test_consistency_averages_floored_cosines_to_the_previous_and_the_first_frame():
    angles = np.radians([0, 60, 120])
    features = np.column_stack([np.cos(angles), np.sin(angles)])
    assert consistency({"features": features}) == pytest.approx((0.5 + 0.5 + 0.5 + 0) / 4)
    assert consistency({"features": features[:1]}) is None
