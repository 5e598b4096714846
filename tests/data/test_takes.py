from itertools import combinations
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune.data.split.takes import Footage, already_seen, name_takes


class Row(NamedTuple):
    footage: tuple


def row(file, start=0, stop=100, group=""):
    return Row((Footage(file, range(start, stop), group=group),))


def partition(rows):
    names = name_takes(rows)
    return [names.index(name) for name in names]


def test_rows_of_one_group_are_one_take():
    rows = [row("a", group="1"), row("b", group="2"), row("c", group="1"), row("d"), row("e")]
    assert partition(rows) == [0, 1, 0, 3, 4]


def test_ranges_of_one_file_are_apart_only_if_each_names_its_group():
    named = [row("a", 0, 10, "1"), row("a", 10, 20, "2")]
    assert partition(named) == [0, 1]
    assert partition([*named, row("a", 20, 30)]) == [0, 0, 0]


def test_groups_that_share_a_frame_are_one_take():
    assert partition([row("a", 0, 11, "1"), row("a", 10, 20, "2")]) == [0, 0]


def test_a_take_is_seen_if_any_part_of_it_was():
    rows = [row("a", 0, 10, "1"), row("b", group="1"), row("a", 10, 20, "2")]
    assert already_seen(rows, [Footage("a", range(3, 5))]) == [True, True, False]


rows = st.builds(
    lambda file, start, length, group: row(file, start, start + length, group),
    st.sampled_from("abc"),
    st.integers(0, 12),
    st.integers(1, 6),
    st.sampled_from(["", *"123456"]),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(rows, max_size=8))
def test_takes_are_what_comparing_every_two_rows_gives(rows):
    expected = list(range(len(rows)))
    for (i, one), (j, other) in combinations(enumerate(rows), 2):
        [a], [b] = one.footage, other.footage
        joined = not (a.group and b.group) or set(a.span) & set(b.span)
        if (a.group and a.group == b.group) or (a.digest == b.digest and joined):
            low, high = sorted((expected[i], expected[j]))
            expected = [low if take == high else take for take in expected]
    assert partition(rows) == expected
    assert name_takes(rows[::-1]) == name_takes(rows)[::-1]
