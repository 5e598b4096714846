from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy import stats

from motiontune.data.batches import TrainingSamples
from motiontune.data.clips import Clip

CLIPS = [
    Clip(Path(), f"{domain}{i}", "a caption", domain, windows=("first", "second"))
    for domain, count in (("large", 18), ("small", 2))
    for i in range(count)
]
SHIFT_5 = SimpleNamespace(pipeline=SimpleNamespace(checkpoint=SimpleNamespace(shift=5)))


def draws(count, **options):
    samples = TrainingSamples(CLIPS, SHIFT_5, 1, **options)
    return [samples.draw(number) for number in range(count)]


def test_every_clip_comes_once_before_any_comes_again():
    names = [sample.clip.name for sample in draws(40)]
    assert len(set(names[:20])) == len(set(names[20:])) == 20
    assert names[:20] != names[20:]
    assert names != [sample.clip.name for sample in draws(40, seed=1)]


def test_equal_domains_draws_a_small_domain_as_often_as_a_large_one():
    counts = Counter(sample.clip.domain for sample in draws(200, equal_domains=True))
    assert counts == {"large": 100, "small": 100}


def test_levels_follow_the_checkpoints_shift_and_windows_and_images_their_shares():
    samples = draws(2000, image_share=0.25)
    levels = [sample.sigma for sample in samples]
    assert stats.kstest(levels, lambda sigma: sigma / (5 - 4 * sigma)).pvalue > 0.01
    assert sum(sample.from_image for sample in samples) == pytest.approx(500, abs=60)
    assert sum(sample.window == "first" for sample in samples) == pytest.approx(1000, abs=70)
    assert len({sample.noise.random() for sample in samples}) == 2000
