import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune.errors import InputError
from motiontune.files.tables import possible_numbers, read_table, write_table

CLEAN = 'name,value\n"a, b",0.5\nCafé,-1234.25\n'


@pytest.fixture
def table(tmp_path):
    def read(text, encoding="utf-8", required=("name", ("value", "score"))):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", required)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n") + ",,\n  \n",
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN + "name,value\n",
        "Scores; final, really\n\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "sep=;\nNAME ;Value\na, b;0,5\nCafé;-1.234,25\n",
        "name\tvalue\na, b\t0,5\nCafé\t−1\u202f234,25\n",
        "name;value\na, b;0.5\nCafé;-1’234.25\n",
        'value, extra, name\n.5, x, "a, b"\n"-1,234.25", y,  Café \n',
        ',name,value\n0,"a, b",5E-1\n1,Café,-1234.25\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_spelling_gives_the_clean_table(table, text, encoding):
    read = table(text, encoding)
    assert [row["name"] for row in read.rows] == ["a, b", "Café"]
    assert read.numbers("value") == [0.5, -1234.25]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("name,value\na,1.234\n", 1.234),
        ("name;value\na;1,234\n", 1.234),
        ("name;value\na;1.234\nb;0,5\n", 1234),
        ("name;value\na;1.234\nb;0.5\n", 1.234),
        ('name,value\na,"1,234"\nb,0.5\n', 1234),
        ("name\tvalue\na\t0,125\n", 0.125),
        ('name,value\na,"12,34,567.5"\n', 1234567.5),
        ("name,value\na,n/a\n", None),
        ("name,value\na\n", None),
    ],
)
def test_the_rest_of_the_table_settles_a_number_with_two_readings(table, text, value):
    assert table(text).numbers("value")[0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,value\na,"1,234"\n', "line 2.*could be 1.234 or 1234"),
        ("name\tvalue\na\t1.234\n", "could be"),
        ("name;value\na;1,234\nb;0,5\nc;0.5\n", "could be"),
        ("name,value\na,0,5\n", "line 2.*more cells"),
        ("name,value,\na,0,5\n", "more cells"),
        ('name,value\n"a\nb",1\nc,#DIV/0!\n', "line 4.*not a finite number"),
        *(
            (f"name,value\na,1\nb,{number}\n", "line 3.*Write it like 12.5")
            for number in ("50%", "５", "١٢٫٥", "1²", "–3")
        ),
        ("name,value\na,inf\n", "not a finite number"),
        ("name,value\na,1e999\n", "not a finite number"),
        ("name,value\na,1.2.3\n", "not a finite number"),
        ('name,value\n"a,1\nb,2\n', "line 2.*quote"),
        ("name,other\na,1\n", "no column named value or score.*name, other"),
        ("name,value,Value\na,1,2\n", "two columns"),
        ("\n", "empty"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers("value")


def test_a_legacy_encoding_is_refused(table):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        table(CLEAN, "cp1252")


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_a_grouped_number_is_read_in_any_convention(value, marks):
    text = f"{value:,.2f}".translate(str.maketrans(",.", marks))
    assert possible_numbers(text) == {marks[1]: float(f"{value:.2f}")}


def test_written_text_is_never_a_formula_and_reads_back(tmp_path):
    names = ["=1+1", "@x", "-2 apples", "'=quoted", "'tis", 'a "b", c\nd', "日本語"]
    write_table(tmp_path / "t.csv", ["name", "value"], [(name, -1.125) for name in names])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))
    read = read_table(tmp_path / "t.csv", ["name"])
    assert [row["name"] for row in read.rows] == names
    assert read.numbers("value") == [-1.125] * len(names)
