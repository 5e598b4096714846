from pathlib import Path

import pytest

from motiontune.data.clips import Clip
from motiontune.data.split import holdout
from motiontune.data.split.takes import Footage
from motiontune.data.windows import Window
from motiontune.files.storage import digest


def clip(content, domain="", size=(64, 64), frames=5):
    window = Window(Path(), digest(content), tuple(range(frames)), size, 16)
    footage = (Footage(window.digest),)
    return Clip(
        Path(),
        "",
        "",
        domain,
        digest=window.digest,
        windows=(window,),
        footage=footage,
        take=window.digest,
    )


def hold_out(*arguments, **options):
    split = holdout.hold_out(*arguments, **options)
    return split.training, split.heldout


@pytest.mark.parametrize(("files", "held"), [(1, 0), (2, 0), (3, 1), (28, 3), (100, 10), (999, 16)])
def test_about_a_tenth_is_held_out(files, held):
    train, heldout = hold_out([clip(n) for n in range(files)])
    assert (len(train), len(heldout)) == (files - held, held)


def test_a_count_is_obeyed_while_something_is_left_to_train_on():
    clips = [clip(n) for n in range(5)]
    assert [len(hold_out(clips, count)[1]) for count in (0, 2, 9)] == [0, 2, 4]


def test_entries_of_one_file_stay_together_in_any_order():
    clips = [clip(n % 10, "ab"[n % 3 % 2]) for n in range(30)]
    train, heldout = hold_out(clips, 3)
    assert len(heldout) == 9 and not {c.digest for c in train} & {c.digest for c in heldout}
    assert set(hold_out(clips[::-1], 3)[1]) == set(heldout)


def test_domains_take_turns_and_none_is_emptied():
    domains = ["a"] * 20 + ["b"] * 7 + ["c"] * 2 + ["d"]
    _, heldout = hold_out([clip(n, domain) for n, domain in enumerate(domains)], 5)
    assert sorted(c.domain for c in heldout) == ["a", "a", "b", "b", "c"]


def test_two_clips_of_different_shapes_are_both_trained_on():
    assert hold_out([clip(0), clip(1, size=(48, 80))])[1] == []


def test_a_large_set_with_a_folder_for_each_clip_still_holds_some_out():
    assert len(hold_out([clip(n, str(n)) for n in range(20)])[1]) == 2


def test_adding_a_clip_moves_at_most_one_other_into_training():
    clips = [clip(n, "abc"[n % 3]) for n in range(80)]
    for n in range(1, 80):
        assert len(set(hold_out(clips[:n])[1]) - set(hold_out(clips[: n + 1])[1])) <= 1


def test_a_recording_that_is_most_of_the_set_is_trained_on():
    for long in range(4):
        heldout = hold_out([clip(n) for n in range(4)] + [clip(long)] * 50)[1]
        assert len(heldout) == 1


def test_the_only_video_among_pictures_is_trained_on():
    pictures = [clip(n, frames=1) for n in range(1, 12)]
    assert [c.windows[0].frames for c in hold_out([clip(0), *pictures])[1]] == [1]


def test_what_a_warm_start_trained_on_is_never_held_out():
    clips = [clip(n) for n in range(12)]
    seen = [footage for each in clips[:9] for footage in each.footage]
    assert hold_out(clips, 8, seen=seen)[1] == clips[9:]
