"""Threads stand for the workers here. tests/workflows/train/test_workers.py starts real ones."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from motiontune import InputError
from motiontune.files.cache import Cache
from motiontune.training import workers
from motiontune.training.objective import Losses, Objective
from motiontune.training.step import Feed, step_gradient
from motiontune.training.workers import cache_shard


@pytest.fixture
def on_three_workers(monkeypatch):
    own, meeting, values = threading.local(), threading.Barrier(3, timeout=60), [None] * 3

    def all_gather_object(gathered, value):
        values[own.rank] = value
        meeting.wait()
        gathered[:] = values
        meeting.wait()

    monkeypatch.setattr(workers, "count", lambda: 3)
    monkeypatch.setattr(workers, "rank", lambda: own.rank)
    monkeypatch.setattr(workers.distributed, "all_gather_object", all_gather_object)
    monkeypatch.setattr(workers, "CHECK_SECONDS", 0)

    def run(work):
        def as_worker(rank):
            own.rank = rank
            return work(rank, meeting.abort)

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(as_worker, range(3)))

    return run


def test_each_cache_is_filled_once_by_the_workers_that_share_it(on_three_workers, tmp_path):
    def shards(*caches):
        return on_three_workers(
            lambda rank, _: cache_shard("abcde", Cache(tmp_path / caches[rank]))
        )

    assert shards("one", "one", "one") == ["ad", "be", "c"]
    assert shards("one", "other", "one") == ["ace", "abcde", "bd"]


def test_workers_with_unequal_work_finish_together(on_three_workers):
    finished = []

    def work(rank, _):
        with workers.apart("working") as check:
            for piece in range(2 * rank):
                check()
                finished.append(piece)
        return len(finished), workers.gather(rank, "meeting")

    assert on_three_workers(work) == 3 * [(6, [0, 1, 2])]


def test_a_workers_death_is_noticed_before_the_others_finish_their_work(on_three_workers):
    finished = []

    def work(rank, die):
        if rank == 2:
            die()
            return
        with workers.apart("encoding") as check:
            for piece in range(5):
                finished.append(piece)
                check()

    with pytest.raises(InputError, match="while encoding"):
        on_three_workers(work)
    assert finished == [0, 0]


def test_every_worker_ends_a_step_with_the_mean_gradient_of_all_samples(
    on_three_workers, monkeypatch
):
    def all_reduce(tensor):
        tensor.copy_(sum(workers.gather(tensor.clone(), "adding")))

    def step(*_):
        """Sample n has the gradient 2ⁿ."""
        objective, weight = Objective(), torch.nn.Parameter(torch.zeros(1))
        objective.shared = {"weight": weight}
        objective.batches = lambda numbers: [SimpleNamespace(names=[n]) for n in numbers]
        objective.losses = lambda batch, _: Losses(2 ** batch.names[0] * weight.sum())
        return step_gradient(objective, range(8), feed=Feed(objective, share=2)).flat.item()

    monkeypatch.setattr(workers.distributed, "all_reduce", all_reduce)
    assert on_three_workers(step) == [255 / 8] * 3
