"""How AcrossVAM2.0 pairs its metrics, and what a comparison records."""

import math

import numpy as np
import pytest

from motiontune import Video, compare, write_video
from motiontune.evaluation.comparison.criteria import criterion
from motiontune.evaluation.comparison.pairs import Pairs

VBENCH = (
    *("subject_consistency", "background_consistency", "motion_smoothness"),
    *("dynamic_degree", "aesthetic_quality", "imaging_quality"),
)


def test_each_metric_has_its_direction_and_its_pairing():
    expected = {
        **dict.fromkeys(["klt_cycle_error", "cotracker3_cycle_error", "fvd"], (-1, False)),
        **dict.fromkeys(["klt_survival", "cotracker3_survival"], (1, False)),
        **{f"vbench_{name}": (1, False) for name in VBENCH},
        "cotracker3_cycle_delta": (1, False),
        "sharpness": (1, True),
        "motion": (0, True),
    }
    found = {name: (criterion(name).sign, criterion(name).log_ratio) for name in expected}
    assert found == expected


@pytest.mark.parametrize(
    ("metric", "effect"), [("klt_cycle_error", (-1 + 4 + 36) / 3), ("motion", math.log(3))]
)
def test_a_seeds_effect_is_a_mean_difference_or_a_median_log_ratio(metric, effect):
    control, contender = {"a": 2, "b": 2, "c": 4}, {"a": 1, "b": 6, "c": 40}
    pairs = Pairs(criterion(metric), {"0": control}, {"0": contender})
    assert pairs.per_seed.tolist() == pytest.approx([effect])


def test_the_hashes_change_with_what_they_are_of(tmp_path):
    def hashes(pixels=0, caption="a block", **settings):
        frames = np.random.default_rng(pixels).integers(0, 256, (3, 16, 16, 3), np.uint8)
        for side in "ab":
            write_video(Video(frames, 8), tmp_path / side / "clip.mp4")
            (tmp_path / side / "clip.txt").write_text(caption)
        return compare(tmp_path / "a", tmp_path / "b", out=tmp_path / "out", **settings).hashes

    def changed(**change):
        later = hashes(**change)
        return [name for name in ("prompts", "settings", "videos") if later[name] != first[name]]

    first = hashes()
    assert changed(pixels=1) == ["videos"]
    assert changed(caption="a ball") == ["prompts"]
    assert changed(metric="klt_survival") == ["settings"]
