import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune.data.resampling import resample


@pytest.mark.parametrize("fps", [16, 17, 23.976, 30, 60, 240])
def test_each_tick_takes_the_nearest_frame(fps):
    times = np.arange(300) / fps
    (run,) = resample(times.tolist(), range(300), 16)
    assert np.abs(times[run] - np.arange(len(run)) / 16).max() <= 0.5 / fps + 1e-6
    assert abs(len(run) - 300 / fps * 16) < 1


def test_times_rounded_to_milliseconds_lose_no_frame():
    times = np.round(np.arange(5000) / 29.97, 3).tolist()
    assert resample(times, range(5000), 29.97) == [list(range(5000))]


def test_a_dropped_frame_ends_a_run_only_if_it_is_missed():
    times = (np.delete(np.arange(20), 9) / 16).tolist()
    assert resample(times, range(19), 16) == [list(range(9)), list(range(9, 19))]
    assert len(resample(times, range(19), 8)) == 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 0.3), min_size=1, max_size=60), st.floats(4, 60))
def test_at_any_variable_rate_no_frame_repeats_or_strays_a_whole_tick(steps, rate):
    times = np.cumsum(steps)
    runs = resample(times.tolist(), range(len(times)), rate)
    assert (np.diff(np.concatenate(runs)) > 0).all()
    for run in runs:
        assert np.abs(times[run] - times[run[0]] - np.arange(len(run)) / rate).max() < 1 / rate
