import pytest

from motiontune import InputError
from motiontune.evaluation.comparison.table import read_scores


def read(tmp_path, *lines):
    (tmp_path / "scores.csv").write_text("\n".join(["variant;seed;prompt;metric;value", *lines]))
    return read_scores(tmp_path / "scores.csv")


def test_a_seed_is_the_same_however_a_spreadsheet_spells_it(tmp_path):
    seeds = ["10", "10.0", "10,00", "010", "0", "0.0", "1.000", "a.0"]
    scores = read(tmp_path, *(f"flow;{seed};p{i};motion;1" for i, seed in enumerate(seeds)))
    found = {seed: len(prompts) for seed, prompts in scores.of("flow", "motion").items()}
    assert found == {"10": 4, "0": 2, "1.000": 1, "a.0": 1}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flow;0;Mean;motion;1", "summary"),
        ("flow;Total:;a;motion;1", "summary"),
        ("FLOW;0;b;motion;1", "'flow' on an earlier line"),
        ("flow;0;b;Motion;1", "'motion' on an earlier line"),
    ],
)
def test_a_row_that_would_be_misread_is_refused_by_its_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read(tmp_path, "flow;0;a;motion;1", line)
