"""The product's promise, end to end. It trains for real, and is the slowest test."""

import pytest

import motiontune
from motiontune.training.runs.history import read_history


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return motiontune.demo(out=tmp_path_factory.mktemp("demo"), steps=150, samples=12)


def test_the_tuned_model_does_the_new_motion_and_the_base_does_not(shown):
    assert shown.tuned_successes >= 0.9 * shown.samples
    assert shown.base_successes <= 0.1 * shown.samples


def test_it_ends_with_the_verdict_on_a_page_of_videos_and_curves(shown):
    assert shown.verdict == "better" and "learned the motion" in shown.sentence
    page = shown.page.read_text()
    assert page.count("<video") == 20 and "<svg" in page and "learned the motion" in page
    assert "An edit: make the block" in page and "Every gate passed" in page


def test_the_head_learns_where_tokens_move(shown):
    last = read_history(shown.page.parent / "run")[-1]
    assert last["heldout_track_error"] < 0.7 * last["heldout_track_zero"]


def test_a_run_on_unrelated_clips_does_not_get_that_verdict(shown, tmp_path):
    motiontune.world(out=tmp_path / "circles", clips=24, motions=["circle"], seed=1)
    motiontune.world(out=tmp_path / "reference", clips=8, motions=[shown.motion], seed=2)
    motiontune.train(tmp_path / "circles", out=tmp_path / "other", steps=40, previews=0)
    runs = shown.page.parent / "run", tmp_path / "other"
    results = motiontune.compare(
        "base", *runs, out=tmp_path / "out", reference=tmp_path / "reference"
    )
    assert results.verdicts["run"] == "better" != results.verdicts["other"]
