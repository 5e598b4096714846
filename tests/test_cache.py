import numpy as np
import pytest

from motiontune.cache import Cache
from motiontune.errors import InputError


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


def test_a_cache_that_cannot_be_written_says_how_to_move_it(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*MOTIONTUNE_CACHE"):
        Cache(tmp_path / "file").put("kind", {}, {"x": np.ones(1)})


def test_the_cache_may_be_named_from_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MOTIONTUNE_CACHE", "~/big")
    assert Cache().folder == tmp_path / "big"
