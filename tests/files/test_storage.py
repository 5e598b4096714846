import errno

import pytest

from motiontune import InputError
from motiontune.files.outputs import claim_folder
from motiontune.files.storage import atomic, read_text


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "weights").write_text("old")
    with pytest.raises(InputError, match="No space left"), atomic(tmp_path / "weights") as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("weights", "old")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_whatever_its_byte_order_mark(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("café 猫", encoding)
    assert read_text(tmp_path / "a.txt") == "café 猫"


@pytest.mark.parametrize("content", ["café".encode("cp1252"), "cafe".encode("utf-16-le")])
def test_text_in_another_encoding_is_refused_by_name(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.txt .* Save it as UTF-8"):
        read_text(tmp_path / "a.txt")


def test_a_folder_that_is_not_ours_is_left_untouched(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="not a motiontune run"), claim_folder(tmp_path, "run"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_folder_serves_one_writer_at_a_time_and_one_kind_of_output(tmp_path):
    with claim_folder(tmp_path, "run"):
        (tmp_path / "result").touch()
        with pytest.raises(InputError, match="Another process"), claim_folder(tmp_path, "run"):
            pass
    with pytest.raises(InputError, match="not a motiontune study"), claim_folder(tmp_path, "study"):
        pass
    with claim_folder(tmp_path, "run"):
        assert (tmp_path / "result").exists()


def test_a_new_volume_counts_as_empty(tmp_path):
    (tmp_path / "lost+found").mkdir()
    with claim_folder(tmp_path, "run") as folder:
        assert folder == tmp_path
