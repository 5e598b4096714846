import zipfile
from pathlib import Path

import pytest
import torch

from motiontune.errors import InputError
from motiontune.perception.weights import Weights, load_torch_file

WEIGHTS = Weights("Reader", "maker/reader", ("a.pt",))


def test_weights_are_found_in_their_sub_folder_or_in_the_folder_itself(tmp_path):
    (tmp_path / "reader").mkdir()
    (tmp_path / "reader" / "a.pt").touch()
    assert WEIGHTS.locate(tmp_path) == WEIGHTS.locate(tmp_path / "reader") == tmp_path / "reader"


def test_a_folder_without_them_is_an_error_that_names_them(tmp_path):
    with pytest.raises(InputError, match=r"Reader are not in .* a\.pt from maker/reader"):
        WEIGHTS.locate(tmp_path)


def test_a_failed_download_is_an_error_that_names_them(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"Reader could not be downloaded.*maker/reader"):
        WEIGHTS.locate()


def test_weights_at_an_address_are_downloaded_whole_or_not_at_all(tmp_path):
    weights = Weights("Reader", "maker/elsewhere", ("a.pt",), tmp_path.as_uri())
    with pytest.raises(InputError, match="could not be downloaded"):
        weights.locate()
    (tmp_path / "a.pt").write_bytes(b"content")
    assert [file.read_bytes() for file in weights.locate().iterdir()] == [b"content"]


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    torch.save({"weight": Touches(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="not a plain file of tensors"):
        load_torch_file(torch.nn.Linear(1, 1), tmp_path / "a.pt", "Reader")
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_archive_is_refused(tmp_path):
    """The newest torch cannot write one, so this has the entry by which torch knows them."""
    with (tmp_path / "a.pt").open("wb") as file:
        torch.save(torch.nn.Linear(1, 1).state_dict(), file)
    with zipfile.ZipFile(tmp_path / "a.pt", "a") as archive:
        archive.writestr("archive/constants.pkl", b"")
    with pytest.raises(InputError, match="TorchScript"):
        load_torch_file(torch.nn.Linear(1, 1), tmp_path / "a.pt", "Reader")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"<html>", b"PK\x03\x04 cut"])
def test_a_failed_copy_is_named(tmp_path, content):
    (tmp_path / "a.pt").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.pt"):
        load_torch_file(torch.nn.Linear(1, 1), tmp_path / "a.pt", "Reader")


@pytest.mark.parametrize("state", [{"weight": torch.ones(1, 1)}, [torch.ones(1)]])
def test_another_models_tensors_are_refused(tmp_path, state):
    torch.save(state, tmp_path / "a.pt")
    with pytest.raises(InputError, match="does not hold the weights of Reader"):
        load_torch_file(torch.nn.Linear(1, 1), tmp_path / "a.pt", "Reader")
