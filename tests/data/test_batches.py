from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy import stats

from motiontune.backbone.wan.experts import split_at
from motiontune.data.batches import TrainingSamples
from motiontune.data.clips import Clip

CLIPS = [
    Clip(Path(), f"{domain}{i}", "a caption", domain, windows=("first", "second"))
    for domain, count in (("large", 18), ("small", 2))
    for i in range(count)
]


def draws(count, boundary=None, **options):
    pretrained = SimpleNamespace(shift=5, experts=split_at(boundary))
    examples = SimpleNamespace(pipeline=SimpleNamespace(pretrained=pretrained))
    samples = TrainingSamples(CLIPS, examples, 1, **options)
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


def test_one_experts_samples_do_not_depend_on_the_batch_size():
    alone, in_fives = ([(s.clip, s.sigma) for s in draws(40, batch_size=n)] for n in (1, 5))
    assert alone == in_fives


@pytest.mark.parametrize("size", [2, 3, 4, 8])
def test_two_experts_both_learn_in_every_step_and_trade_places_once(size):
    high = [sample.sigma >= 0.875 for sample in draws(10 * size, 0.875, batch_size=size)]
    assert all(0 < sum(high[n : n + size]) < size for n in range(0, len(high), size))
    assert sum(a != b for a, b in pairwise(high)) == 10


def test_each_expert_sees_every_clip_at_the_shifted_levels_of_its_own_range():
    samples, edge = draws(2000, 0.875, batch_size=4), 0.875 / (5 - 4 * 0.875)
    for is_high, span in ((True, (edge, 1 - edge)), (False, (0, edge))):
        own = [sample for sample in samples if (sample.sigma >= 0.875) == is_high]
        assert len(own) == 1000 and len({sample.clip.name for sample in own[:20]}) == 20
        unshifted = [sample.sigma / (5 - 4 * sample.sigma) for sample in own]
        assert stats.kstest(unshifted, "uniform", span).pvalue > 0.01


@pytest.mark.parametrize("batch_size", [1, 2, 4, 6])
def test_each_expert_preserves_in_a_quarter_of_its_samples_and_nothing_else_changes(batch_size):
    plain, samples = (
        draws(96, 0.875, batch_size=batch_size, preserved=captions) for captions in ((), "abc")
    )
    assert [(s.clip, s.sigma) for s in samples] == [(s.clip, s.sigma) for s in plain]
    assert {sample.caption for sample in plain} == {"a caption"}
    for is_high in True, False:
        captions = Counter(s.caption for s in samples if (s.sigma >= 0.875) == is_high)
        assert captions == {"a caption": 36, "a": 4, "b": 4, "c": 4}


@pytest.mark.parametrize("domains", [2, 3, 4, 8])
def test_equal_domains_teach_equally_between_the_preserving_samples(domains, monkeypatch):
    clips = [replace(CLIPS[0], domain=str(number)) for number in range(domains)]
    monkeypatch.setitem(globals(), "CLIPS", clips)
    samples = draws(4 * domains**2, equal_domains=True, preserved="a")
    counts = Counter(sample.clip.domain for sample in samples if not sample.preserved)
    assert list(counts.values()) == [3 * domains] * domains
