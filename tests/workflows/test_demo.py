"""The product's promise, end to end. It trains for real, and is the slowest test."""

import pytest

import motiontune
from motiontune.simulator.clips import draw_clip, write_clip
from motiontune.simulator.lessons import Lesson, write_lesson


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return motiontune.demo(out=tmp_path_factory.mktemp("demo"), steps=200)


def test_the_tuned_model_does_the_new_motion_and_the_base_does_not(shown):
    assert shown.tuned_successes >= 0.9 * shown.samples
    assert shown.base_successes <= 0.1 * shown.samples


def test_a_plain_lora_copies_the_floor_and_forgets_and_the_preset_motion_does_neither(shown):
    assert shown.plain.copies >= 0.9 * shown.samples and shown.plain.kept <= 0.5 * shown.base.kept
    assert shown.tuned.copies <= 0.15 * shown.samples and shown.tuned.kept >= 0.8 * shown.base.kept


def test_it_ends_with_the_verdict_on_a_page_of_videos_and_curves(shown):
    assert shown.verdict == "better"
    assert "motion is best; plain copies" in shown.sentence and "other prompts" in shown.sentence
    page = shown.page.read_text()
    assert page.count("<video") == 22 and "<svg" in page and "plain LoRA" in page
    assert "An edit: make the block" in page and "Every gate passed" in page


def test_a_run_on_another_motion_does_not_get_that_verdict(shown, tmp_path):
    write_lesson(Lesson("circle"), tmp_path / "circles", seed=1, count=6)
    (tmp_path / "reference").mkdir()
    for index in range(8):  # Takes on one floor are so alike that they would count as copies.
        clip = draw_clip(2, index, [shown.motion], extras=())
        write_clip(tmp_path / f"reference/{index}.mp4", clip)
    settings = {"preset": "flow", "steps": 60, "previews": 0}
    motiontune.train(tmp_path / "circles", out=tmp_path / "other", **settings)
    runs = shown.page.parent / "motion", tmp_path / "other"
    results = motiontune.compare(
        "base", *runs, out=tmp_path / "out", reference=tmp_path / "reference", side_effects=False
    )
    assert results.verdicts["motion"] == "better" != results.verdicts["other"]
