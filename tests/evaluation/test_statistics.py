import numpy as np
import pytest
from scipy import stats

from motiontune.evaluation.comparison.statistics import (
    binomial_interval,
    bootstrap_interval,
    median_interval,
    sign_test,
    t_interval,
)


@pytest.mark.parametrize("count", [2, 3, 5, 40])
@pytest.mark.parametrize("level", [0.95, 0.99])
def test_the_t_interval_is_scipys(count, level):
    values = np.random.default_rng(count).normal(1, 3, count)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert t_interval(values, level) == pytest.approx(tuple(expected), rel=1e-10)


def test_one_replicate_has_no_interval():
    assert t_interval(np.array([1.0])) is None
    assert bootstrap_interval([np.array([1.0])], np.mean) is None


@pytest.mark.parametrize("trials", [1, 3, 10, 72])
def test_the_sign_test_and_the_binomial_interval_are_scipys(trials):
    for wins in range(trials + 1):
        gains = np.array([1.0] * wins + [-1.0] * (trials - wins) + [0.0, 0.0])
        assert sign_test(gains) == pytest.approx(
            stats.binomtest(wins, trials, alternative="greater").pvalue
        )
        exact = stats.binomtest(wins, trials).proportion_ci(method="exact")
        assert binomial_interval(wins, trials) == pytest.approx(tuple(exact), abs=1e-9)


def test_nothing_but_ties_is_no_evidence():
    assert sign_test(np.zeros(4)) == 1
    assert binomial_interval(0, 0) == (0, 1)


@pytest.mark.parametrize("centre", [np.mean, np.median])
def test_the_bootstrap_of_one_seed_is_scipys(centre):
    values = np.random.default_rng(0).normal(size=60)
    expected = stats.bootstrap((values,), centre, method="percentile", rng=1).confidence_interval
    assert bootstrap_interval([values], centre) == pytest.approx(tuple(expected), abs=0.03)


def test_the_bootstrap_resamples_seeds_and_then_their_prompts():
    random = np.random.default_rng(0)
    seeds = [random.normal(mean, 1, count) for mean, count in [(-1, 5), (0, 8), (0.5, 6), (1, 7)]]
    draws = [
        np.mean([random.choice(seeds[s], len(seeds[s])).mean() for s in random.integers(4, size=4)])
        for _ in range(6000)
    ]
    expected = np.quantile(draws, [0.025, 0.975])
    assert bootstrap_interval(seeds, np.mean) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("count", [6, 9, 24, 101])
def test_the_medians_interval_is_scipys(count):
    values = np.random.default_rng(count).exponential(size=count)
    assert median_interval(values) == tuple(stats.quantile_test(values).confidence_interval())
    assert median_interval(values[:5]) is None
