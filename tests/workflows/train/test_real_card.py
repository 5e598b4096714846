"""The default plan for real models and cards, from config files alone."""

import json
import shutil
import subprocess
from collections import defaultdict
from unittest.mock import patch

import pytest

import motiontune
from motiontune import InputError
from motiontune.workflows.train.settings import MOST_STEPS

OLD_DEFAULTS = {"preset": "portable", "steps": 1000, "max_size": "704x1280", "evaluated_clips": 0}


@pytest.fixture(scope="module")
def clips_in_720p(tmp_path_factory):
    """Three clips of five seconds at 24 fps, each of its own pattern."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    folder = tmp_path_factory.mktemp("720p")
    for seed in range(3):
        source = f"life=s=16x9:r=24:seed={seed},scale=1280x720,format=yuv420p,loop=121:1"
        options = "-v error -f lavfi -i", source, "-frames:v 121 -preset ultrafast"
        subprocess.run(["ffmpeg", *" ".join(options).split(), folder / f"{seed}.mp4"], check=True)
    (folder / "default.txt").write_text("a pattern")
    return folder


@pytest.fixture
def plan(clips_in_720p, tmp_path):
    def dry_run(model, memory=24, **settings):
        place = {"out": tmp_path / "run", "model": model, "memory": memory}
        return motiontune.train(clips_in_720p, dry_run=True, **place, **settings)

    return dry_run


def test_the_5b_trains_whole_clips_at_480p_as_check_says(configs_of_the_5b, plan, clips_in_720p):
    found = plan(configs_of_the_5b, memory=16)
    assert list(found.shapes) == ["121x480x832"] and found.settings["max_size"] == "480x832"
    assert motiontune.sampling_defaults(configs_of_the_5b).size == (704, 1280)
    with patch(
        "motiontune.tracks.survey.survey_tracks", return_value=(defaultdict(bool), {})
    ):  # slow
        checked = motiontune.check(clips_in_720p, model=configs_of_the_5b)
    assert "480x832" in str(checked)


def test_the_default_takes_under_a_sixth_of_the_old_arithmetic(configs_of_the_5b, plan):
    old = plan(configs_of_the_5b, **OLD_DEFAULTS)
    assert list(old.shapes) == ["121x704x1280"]
    for new in plan(configs_of_the_5b), plan(configs_of_the_5b, steps=MOST_STEPS):
        assert new.flops < old.flops / 6
        assert 0 < new.parts["previews"].flops < 0.06 * new.flops


def test_the_area_shrinks_before_the_windows_shorten(configs_of_the_14b, plan, capsys):
    roomy, short, tight = (plan(configs_of_the_14b, memory=gb) for gb in (48, 24, 12))
    assert list(roomy.shapes) == ["81x480x832"]
    assert list(short.shapes) == ["81x384x672"] and not short.refusal
    assert plan(configs_of_the_14b, max_size="400x688", max_frames=81).refusal
    frames = tight.settings["max_frames"]
    assert list(tight.shapes) == [f"{frames}x288x496"] and frames < 81 and not tight.refusal
    said = capsys.readouterr().err
    assert "at most the area of 384x672." in said
    assert f"at most the area of 288x496 and {frames} frames." in said


def test_the_recorded_limits_give_the_same_windows_on_another_card(configs_of_the_14b, plan):
    first = plan(configs_of_the_14b, memory=12)
    limits = {name: first.settings[name] for name in ("max_size", "max_frames")}
    assert plan(configs_of_the_14b, memory=80, **limits).shapes == first.shapes


def test_a_size_that_the_user_gave_is_kept(configs_of_the_14b, plan):
    for given in ({"size": "480x832"}, {"max_size": "480x832"}):
        assert list(plan(configs_of_the_14b, **given).shapes) == ["49x480x832"]


def test_a_run_that_recorded_no_size_resumes_at_the_models_own(quick_train, monkeypatch):
    def sizes():
        clips = json.loads((run / "run.json").read_text())["clips"]
        return {tuple(window["size"]) for clip in clips for window in clip["windows"]}

    run = quick_train(steps=1, preset="flow")
    record = json.loads((run / "run.json").read_text()) | {"format_version": 1}
    del record["settings"]["max_size"]
    record["clips"] = [clip | {"windows": "a hash"} for clip in record["clips"]]
    (run / "run.json").write_text(json.dumps(record))
    monkeypatch.setattr("motiontune.backbone.wan.defaults._TRAINING_SIZE", (32, 32))
    with pytest.raises(InputError, match="max_size was unset and is now 32x32"):
        quick_train(max_size="32x32")
    quick_train()
    assert sizes() == {(64, 64)}
    run = quick_train("new", steps=1, preset="flow")
    assert sizes() == {(32, 32)}
