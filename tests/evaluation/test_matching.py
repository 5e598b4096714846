"""The control's video sets the size, length and rate at which a prompt's videos are scored."""

import cv2
import numpy as np
import pytest

from motiontune import InputError, Video, read_video, write_video
from motiontune.evaluation.comparison.matching import MatchedVideo, comparable
from motiontune.evaluation.comparison.table import REFERENCE


@pytest.fixture
def entry(tmp_path):
    def entry(variant, frames=21, fps=8, side=32):
        """A video whose brightness rises by 40 levels a second."""
        ramp = np.arange(frames) * 40 / fps
        texture = cv2.resize(np.random.default_rng(0).random((4, 4, 3)) * 30, (side, side))
        path = tmp_path / f"{variant}.mp4"
        write_video(Video((ramp[:, None, None, None] + texture).astype(np.uint8), fps), path)
        return MatchedVideo(variant, "0", "a", "", path)

    return entry


@pytest.mark.parametrize("form", [{"side": 16}, {"side": 64}, {"frames": 30}, {"frames": 20}])
def test_a_contender_takes_the_controls_form_and_changes_no_other_side(entry, tmp_path, form):
    given, notes = [entry("control"), entry("alike"), entry("odd", **form)], []
    *others, odd = comparable(given, tmp_path / "copies", notes)
    assert others == given[:2] and notes[0].startswith("odd has 1 video ")
    assert np.array_equal(
        read_video(odd.path).frames, read_video(given[2].path, (32, 32)).frames[:21]
    )


@pytest.mark.parametrize("variant", ["fast", REFERENCE])
def test_a_higher_rate_is_thinned_so_that_each_step_moves_as_far(entry, tmp_path, variant):
    given = [entry("control"), entry(variant, frames=41, fps=16)]
    thinned = read_video(comparable(given, tmp_path / "copies", [])[1].path)
    assert thinned.fps == 8 and np.array_equal(
        thinned.frames, read_video(given[1].path).frames[::2]
    )


@pytest.mark.parametrize("form", [{"frames": 5}, {"frames": 19}, {"fps": 6}, {"fps": 16}])
def test_a_video_that_is_too_short_or_too_slow_is_lost_alone(entry, tmp_path, form):
    given, notes = [entry("control"), entry("alike"), entry("odd", **form)], []
    assert comparable(given, tmp_path / "copies", notes) == given[:2]
    assert notes[0].startswith("odd has 1 video counted as lost")


def test_an_unreadable_side_is_an_error_only_if_nothing_is_left_to_judge(entry, tmp_path):
    control, good, broken = entry("control"), entry("good"), entry("broken")
    broken.path.write_text("junk")
    assert comparable([control, broken, good], tmp_path, []) == [control, good]
    for entries in ([control, broken], [broken, control, good]):
        with pytest.raises(InputError, match=r"broken\.mp4"):
            comparable(entries, tmp_path, [])
