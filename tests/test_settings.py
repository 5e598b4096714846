import pytest

from motiontune.errors import InputError
from motiontune.files.toml import read_toml
from motiontune.settings import Settings


class Example(Settings):
    lr: float = 1.0
    rank: int = 8


@pytest.mark.parametrize(
    "text", ["lr = 0.5\r\nrank = 4", "lr = 0.5\rrank = 4", "lr\xa0=\xa00.5\nrank = 4"]
)
def test_a_file_is_read_however_it_was_saved_or_pasted(tmp_path, text):
    (tmp_path / "a.toml").write_bytes(text.encode("utf-8-sig"))
    assert read_toml(tmp_path / "a.toml") == {"lr": 0.5, "rank": 4}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ranks": 4}, "Did you mean 'rank'"),
        ({"learning-rate": 0.5}, "Did you mean 'lr'"),
        ({"train": {"rank": 4}}, r"no section \[train\]. Put its settings at the top"),
    ],
)
def test_an_unknown_setting_is_refused_with_what_was_meant(values, message):
    with pytest.raises(InputError, match=message):
        Example.parse(values)
