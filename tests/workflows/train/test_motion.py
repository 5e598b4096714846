"""The default preset, and how long a run trains."""

import json
from functools import partial
from itertools import count
from unittest.mock import patch

import pytest
from safetensors.torch import load_file

import motiontune
from motiontune import InputError
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.clips import Clip
from motiontune.evaluation.prompts import read_suite
from motiontune.simulator.lessons import Lesson, write_lesson
from motiontune.training.runs.history import read_history
from motiontune.workflows.study.settings import StudySettings
from motiontune.workflows.train.preserving import preserving_captions

TINY = {"frames": 5, "size": "32x32", "batch_size": 1, "previews": 0}


def settings_of(run):
    return json.loads((run / "run.json").read_text())["settings"]


def differ(first, second):
    one, other = (load_file(run / "adapter.safetensors") for run in (first, second))
    return any(not one[name].equal(other[name]) for name in one)


@pytest.mark.parametrize("model", ["wan5b", "a14b_text", "a14b_image"])
def test_the_default_trains_a_plain_lora_file_on_each_kind_of_model(quick_train, request, model):
    run = quick_train(model=request.getfixturevalue(model), batch_size=4, frames=5, size="32x32")
    assert settings_of(run)["preset"] == "motion" and read_history(run)[-1]["masked_loss"] > 0
    weights = load_file(run / "adapter.safetensors")
    assert all(".lora_" in name and weight.any() for name, weight in weights.items())


def test_the_users_preserving_captions_are_trained_on_and_kept_for_a_resume(quick_train, tmp_path):
    path = tmp_path / "keep.txt"
    path.write_text("a green block stays still\n")
    run = quick_train(preserve=path)
    assert differ(run, quick_train("general"))
    quick_train(steps=3)
    path.write_text("a blue block stays still\n")
    with pytest.raises(InputError, match="the captions of --preserve have changed"):
        quick_train(steps=4)


def test_no_preserving_caption_asks_for_what_is_taught_or_judged(wan21, tmp_path):
    def captions(taught, source=None):
        return preserving_captions(source, open_pretrained(wan21), [Clip(tmp_path, "", taught, "")])

    general = captions("xyz")
    assert len(general) > 50 and not {prompt.text for prompt in read_suite("motion")} & {*general}
    assert not any("snake" in caption for caption in captions("a snake winding across the sand"))
    assert any("pans left" in caption for caption in general)
    assert not any("pans left" in caption for caption in captions("The camera pans left in a room"))
    (path := tmp_path / "keep.txt").write_text("A Wave\na nod\n")
    assert captions("a wave", path) == ["a nod"]
    path.write_text("a wave")
    with pytest.raises(InputError, match="only the clips' own captions"):
        captions("a wave", path)


def test_only_the_preset_motion_steadies_hand_held_clips_unasked(quick_train, tmp_path, capsys):
    write_lesson(Lesson("bounce", hand_held=True), clips := tmp_path / "shaky", seed=0, count=2)
    quick_train = partial(quick_train, frames=17)
    steadied = quick_train(clips=clips)
    assert "Steadied 2 clips" in capsys.readouterr().err
    assert differ(steadied, quick_train("kept", clips, camera="keep"))
    plain = quick_train("plain", clips, preset="flow")
    assert "Steadied" not in capsys.readouterr().err
    assert differ(plain, quick_train("asked", clips, preset="flow", camera="steady"))


def test_track_settings_without_a_preset_are_not_ignored_in_silence(world_clips, wan21, capsys):
    motiontune.train(world_clips, out="-", model=wan21, dry_run=True, track_weight=2)
    assert "use --preset portable" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "steps", "early_stop"),
    [
        ({}, 300, False),
        ({"heldout": 3, "max_frames": 17}, 200, False),
        ({"heldout": 4}, 600, True),
        ({"heldout": 4, "steps": 7}, 7, False),
        ({"heldout": 4, "steps": 7, "early_stop": True}, 7, True),
        ({"steps": 7, "early_stop": True}, 7, False),
        ({"heldout": 4, "config": "paper", **TINY}, 1000, False),
    ],
)
def test_a_run_stops_early_only_with_enough_clips_and_no_fixed_length(
    world_clips, wan21, given, steps, early_stop
):
    settings = motiontune.train(world_clips, out="-", model=wan21, dry_run=True, **given).settings
    assert (settings["steps"], settings["early_stop"]) == (steps, early_stop)


def test_a_studys_runs_have_a_fixed_length(world_clips, wan21, tmp_path):
    presets = ["flow", "motion"]
    plan = motiontune.study(
        world_clips, out=tmp_path, model=wan21, presets=presets, heldout=4, dry_run=True
    )
    lengths = [(each.steps, each.settings["early_stop"]) for each in plan.estimates.values()]
    assert lengths == [(600, False)] * 2


def test_a_study_of_the_preset_motion_has_no_warm_start_to_copy_the_look():
    assert StudySettings(presets=["base", "motion"]).warm_start({}) is None
    assert StudySettings(presets=["flow", "motion"], warm_steps=5).warm_start({})
    assert StudySettings(presets=["flow", "full"]).warm_start({})


def test_a_run_that_stopped_early_is_finished_until_more_steps_are_asked(
    world_clips, wan21, tmp_path, capsys
):
    def train(**settings):
        return motiontune.train(world_clips, out=tmp_path, model=wan21, **settings)

    losses = ({"heldout_loss": 1 / n, "heldout_motion_loss": 1 + abs(n - 3)} for n in count(1))
    with patch("motiontune.workflows.train.probes.Probes.heldout", side_effect=losses):
        stopped = train(**{**TINY, "previews": 1}, heldout=4, steps=20, early_stop=True)
    assert (stopped.steps, stopped.best_step, stopped.stopped_early) == (10, 4, True)
    page = (tmp_path / "report.html").read_text()
    assert "Finished" in page and "Step 10 of 10" in page and "step 10" in page
    assert train() == stopped and "Already trained to step 10" in capsys.readouterr().err
    further = train(steps=12)
    assert (further.steps, further.stopped_early) == (12, False)
