import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune import InputError
from motiontune.evaluation.prompts import distinct, read_prompts
from motiontune.evaluation.table import Score, read_scores, write_scores


@pytest.mark.parametrize(("suite", "count"), [("paper", 5), ("motion", 24), ("builtin", 21)])
def test_each_suite_has_its_prompts(suite, count):
    assert len(set(read_prompts(suite))) == len(read_prompts(suite)) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_windows_saves_it(encoding, tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("# mine\r\n a café, at night \r\n\r\n#1 runner\r\n猫".encode(encoding))
    assert read_prompts(path) == ["a café, at night", "#1 runner", "猫"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n# nothing\n", "0 prompts"),
        ("a.txt", b"x\n" * 1001, "1,001 prompts"),
        ("a.txt", "café".encode("cp1252"), "UTF-8"),
        ("a.json", b'["x"]', "not plain text"),
    ],
)
def test_a_file_that_is_no_list_of_prompts_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aA =\t'\",;\n(2)e\u0301é", max_size=6), min_size=1, max_size=8))
def test_distinct_names_come_back_from_a_table_as_they_went_in(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "scores.csv"
    rows = [Score("base", "0", name, "motion", 1.5) for name in distinct(texts)]
    write_scores(path, rows)
    assert read_scores(path).rows() == rows
