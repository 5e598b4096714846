import threading

import numpy as np
import pytest

from motiontune import InputError
from motiontune.data.windows import map_windows
from motiontune.threads import map_threads


@pytest.fixture
def windows(add_clip, plan, monkeypatch):
    """Of one long file and three short ones, to be read by three threads."""
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 3)
    for seed, frames in enumerate([54, 9, 18, 9]):
        add_clip(f"{seed}.mp4", [frames], seed=seed)
    return [window for clip in plan(frames=9).usable for window in clip.windows]


def test_threads_give_each_window_its_own_pixels_from_one_decode_of_each_file(windows, opened):
    expected = {window: window.read() for window in windows}
    opened.clear()
    found = list(map_windows(lambda *both: both, windows * 2))
    assert len(found) == len(dict(found)) == 10 and len(opened) == 4
    assert all(np.array_equal(pixels, expected[window]) for window, pixels in found)


def test_the_windows_of_one_file_are_worked_on_at_once(windows):
    together = threading.Barrier(3, timeout=60)
    assert sorted(map_windows(lambda *_: together.wait(), windows[:6])) == [0, 0, 1, 1, 2, 2]


def test_a_file_that_has_gone_bad_is_named(windows):
    windows[0].path.write_bytes(b"not a video")
    with pytest.raises(InputError, match=r"0\.mp4 is unreadable"):
        list(map_windows(lambda *_: None, windows))


def test_threads_keep_the_order_and_stay_just_ahead_of_the_consumer():
    items = iter(range(100))
    results = map_threads(lambda item, stop: -item, items, threads=2, ahead=4)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert next(items) == 6
