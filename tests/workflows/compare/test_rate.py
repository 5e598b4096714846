import json
import shutil

import pytest
from scipy import stats

from motiontune import InputError, Video, compare, rate, read_video, write_video
from motiontune.evaluation.ratings import deal
from motiontune.pages.rating import write_side_by_side


@pytest.fixture
def compared(own_clips, tmp_path):
    others = [shutil.copytree(own_clips, tmp_path / name) for name in ("a", "b")]
    compare(own_clips, *others, out=tmp_path / "out", metrics=["motion"])
    return tmp_path / "out"


def answer(rating, name, rater, winners, saved=0):
    """Save answers that pick the contender (c), the other side (o) or neither (=), in turn."""
    key = json.loads(rating.key.read_text())
    other = {"left": "right", "right": "left"}
    choices = {
        trial: {"c": secret["contender"], "o": other[secret["contender"]], "=": "same"}[winner]
        for (trial, secret), winner in zip(key["trials"].items(), winners, strict=False)
    }
    path = rating.key.with_name(name)
    document = {"package": key["package"], "rater": rater, "saved": saved, "choices": choices}
    path.write_text(json.dumps(document))
    return path


def test_sides_are_balanced_and_differ_from_deal_to_deal():
    pairs = [("0", str(prompt)) for prompt in range(40)]
    first, second = ({t.prompt: t.contender for t in deal(pairs).values()} for _ in range(2))
    assert list(first.values()).count("left") == 20
    assert first != second and list(first) != list(second)


def test_size_rate_and_length_do_not_give_a_side_away(world_clips, tmp_path):
    frames = read_video(world_clips / "near/0.mp4").frames
    write_video(Video(frames, 16), tmp_path / "a/clip.mp4")
    write_video(Video(frames[:12].repeat(2, axis=1), 24), tmp_path / "b/clip.mp4")
    write_side_by_side([tmp_path / "a/clip.mp4", tmp_path / "b/clip.mp4"], tmp_path, "both.mp4")
    shown = read_video(tmp_path / "both.mp4")
    assert (shown.frames.shape, shown.fps) == ((30, 128, 272, 3), 60)


def test_the_tally_has_an_exact_interval_and_the_key_stays(compared):
    rating = rate(compared)
    key = rating.key.read_bytes()
    assert rating.tally is None and rating.contender == "b"
    answer(rating, "answers-x.json", "x", "cccccc")
    again = rate(compared)
    assert again.tally.interval == pytest.approx(stats.binomtest(6, 6).proportion_ci())
    assert "Raters chose b more often" in str(again) and rating.key.read_bytes() == key


def test_a_pair_counts_once_and_a_rater_by_their_last_save(compared):
    rating = rate(compared)
    answer(rating, "answers-x (1).json", "x", "ccco=", saved=2)
    answer(rating, "answers-x.json", "x", "oo", saved=1)
    answer(rating, "answers-y.json", "y", "ccoo=")
    tally = rate(compared).tally
    assert (tally.raters, tally.wins, tally.losses, tally.ties) == (2, 2, 1, 2)


def test_answers_to_another_package_are_not_counted(compared):
    path = answer(rate(compared, contender="a"), "answers-x.json", "x", "cccccc")
    assert rate(compared, contender="b").tally is None
    with pytest.raises(InputError, match="another package"):
        rate(compared, contender="b", answers=[path])
    path.write_text('{"choices": 3}')
    with pytest.raises(InputError, match=r"answers-x\.json is damaged"):
        rate(compared)


def test_a_package_is_never_dealt_again_over_an_old_one(compared, own_clips, tmp_path):
    rate(compared)
    shutil.copy(own_clips / "near/0.mp4", tmp_path / "b/near/1.mp4")
    compare(own_clips, tmp_path / "a", tmp_path / "b", out=compared, metrics=["motion"])
    with pytest.raises(InputError, match="made from other videos"):
        rate(compared)


def test_videos_that_changed_since_the_comparison_are_refused(compared, tmp_path):
    (tmp_path / "b/near/1.mp4").unlink()
    with pytest.raises(InputError, match="changed or gone"):
        rate(compared)
    assert not list(compared.glob("rating*"))
    with pytest.raises(InputError, match="not a comparison"):
        rate(tmp_path)


def test_each_domain_has_its_own_tally(compared):
    rating = rate(compared)
    trials = json.loads(rating.key.read_text())["trials"].values()
    winners = ["c" if trial["prompt"].startswith("near/") else "o" for trial in trials]
    answer(rating, "answers-x.json", "x", winners)
    tallies = {name: (own.wins, own.losses) for name, own in rate(compared).domains.items()}
    assert tallies == {"far": (0, 2), "near": (4, 0)}


def test_the_tally_gives_the_question_and_calls_no_choice_a_preference(compared):
    answer(rate(compared, question="Which has more glitches?"), "answers-x.json", "x", "cccccc")
    told = str(rate(compared))
    assert told.startswith("The question was: Which has more glitches?\nRaters chose b more often")
    assert not any(word in told.lower() for word in ("prefer", "won", "wins"))


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_question_is_refused_and_leaves_room_for_a_real_one(compared, blank):
    with pytest.raises(InputError, match="question is empty"):
        rate(compared, question=blank)
    assert rate(compared, question="Which is steadier?").question == "Which is steadier?"


def test_a_package_keeps_the_question_that_it_was_made_with(compared):
    page = rate(compared, question="Which is <b>steadier?").page
    assert "<h1>Which is &lt;b&gt;steadier?</h1>" in page.read_text()
    assert rate(compared).question == "Which is <b>steadier?"
    with pytest.raises(InputError, match="Drop --question"):
        rate(compared, question="Which is prettier?")
