import os
import subprocess
import sys

import numpy as np
import pytest

import motiontune
from motiontune.files.cache import Cache

ENTRY = {"x": np.zeros(10_000, np.uint8)}


@pytest.fixture
def cache(tmp_path):
    """It has room for four entries."""
    return Cache(tmp_path / "cache", limit=45_000)


def age(cache):
    """As if a minute had passed."""
    for path in filter(os.path.isfile, cache.folder.rglob("*")):
        earlier = path.stat().st_mtime_ns - 60 * 10**9
        os.utime(path, ns=(earlier, earlier))


def job(cache, names):
    with cache.evictor.job():
        for name in names:
            cache.fetch("kind", {"name": name}, lambda: ENTRY)
    age(cache)


def kept(cache):
    return "".join(name for name in "abcdefgh" if cache.get("kind", {"name": name}))


def test_the_entries_that_went_unused_for_longest_leave(cache):
    for name in "abcdaef":
        job(cache, name)
    assert kept(cache) == "adef"


def test_a_job_keeps_all_that_it_used_and_the_next_one_trims_it(cache):
    job(cache, "abcdefg")
    assert kept(cache) == "abcdefg"
    age(cache)
    job(cache, "h")
    assert len(kept(cache)) == 4 and "h" in kept(cache)


def test_what_another_process_uses_stays_until_it_is_killed(cache):
    job(cache, "abcdef")
    program = """
from motiontune.files.cache import Cache
with Cache().evictor.job():
    print(all(Cache().get("kind", {"name": name}) for name in "abcde"), flush=True)
    input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", program],
        env={**os.environ, "MOTIONTUNE_CACHE": str(cache.folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as other:
        assert other.stdout.readline().strip() == b"True"
        age(cache)
        job(cache, "g")
        assert kept(cache) == "abcdeg"
        other.kill()
    age(cache)
    job(cache, "h")
    assert len(kept(cache)) == 4


def test_old_pages_leave_and_no_file_of_anyone_else_does(cache, tmp_path):
    with cache.page_folder(tmp_path) as page:
        (page / "report.html").write_bytes(bytes(50_000))
    names = ["a.mp4", "weights/i3d/a.pt", "v1/kind/ab/notes.txt", f"v1/kind/ab/{'c' * 64}"]
    others = [*(cache.folder / name for name in names), page / "mine.html"]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(50_000))
    age(cache)
    job(cache, "a")
    assert not (page / "report.html").exists()
    assert all(path.exists() for path in others) and kept(cache) == "a"


def test_a_command_trims_a_cache_that_an_earlier_version_filled(cache, world_clips, monkeypatch):
    for name in "abcdefgh":
        cache.put("kind", {"name": name}, ENTRY)
        age(cache)
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(cache.folder))
    monkeypatch.setenv("MOTIONTUNE_CACHE_GB", str(cache.limit / 2**30))
    motiontune.score(world_clips / "far", metrics=["sharpness"])
    assert kept(cache) in ("fgh", "efgh")
