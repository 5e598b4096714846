import errno
import os
from pathlib import Path

import numpy as np
import pytest

import motiontune
from motiontune.errors import InputError
from motiontune.files.cache import Cache


def test_an_entry_is_built_once_for_each_key(tmp_path):
    built = []

    def fetch(**key):
        return Cache(tmp_path).fetch("kind", key, lambda: built.append(key) or {"x": np.eye(2).T})

    assert fetch(a=1, b=2)["x"].tolist() == fetch(b=2, a=1)["x"].tolist() == [[1, 0], [0, 1]]
    fetch(a=1, b=3)
    assert len(built) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-9], lambda b: b"", lambda b: bytes(4), lambda b: b[:-8] + b"\x07" + b[-7:]],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.put("kind", {}, {"x": np.arange(9)})
    [entry] = (path for path in tmp_path.rglob("*") if path.is_file())
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch("kind", {}, lambda: {"x": np.ones(1)})["x"].tolist() == [1]
    assert cache.get("kind", {})["x"].tolist() == [1]


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    """Below a file, where not even root can write."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "file/cache"))


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """What makes the cache read-only from then on. Root ignores permissions, so it is simulated."""
    cache, replace = tmp_path / "cache", Path.replace
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(cache))

    def refuse(path, target):
        if path.is_relative_to(cache):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return replace(path, target)

    return lambda: monkeypatch.setattr(Path, "replace", refuse)


def test_generating_and_scoring_do_without_the_cache(quick_train, world_clips, request, capsys):
    run = quick_train(steps=1)
    video, scores = motiontune.generate("a block", run), motiontune.score(world_clips / "far")
    request.getfixturevalue("unwritable")
    capsys.readouterr()
    assert np.array_equal(motiontune.generate("a block", run).frames, video.frames)
    assert str(motiontune.score(world_clips / "far")) == str(scores)
    assert capsys.readouterr().err.count("Cannot write to the cache") == 2


def test_training_says_why_it_needs_the_cache(quick_train, unwritable):
    with pytest.raises(InputError, match=r"Training keeps its encoded clips.*MOTIONTUNE_CACHE"):
        quick_train()


def test_training_works_from_a_read_only_cache_that_holds_its_clips(quick_train, read_only):
    first = quick_train("first", steps=1)
    read_only()
    second = quick_train("second", steps=1)
    assert len({(run / "adapter.safetensors").read_bytes() for run in (first, second)}) == 1
    quick_train("other captions", steps=1, trigger="zork")


def test_a_page_goes_elsewhere_if_the_cache_cannot_take_it(unwritable, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Cache().page_folder(tmp_path) as folder:
        (folder / "report.html").write_text("page")
    assert folder.parent == tmp_path


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(limit, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_CACHE_GB", limit)
    with pytest.raises(InputError, match="MOTIONTUNE_CACHE_GB cannot be"):
        Cache()


def test_the_cache_may_be_named_from_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MOTIONTUNE_CACHE", "~/big")
    assert Cache().folder == tmp_path / "big"
