import json

import numpy as np

from motiontune import compare, generate, read_video, write_video
from motiontune.workflows.compare.plan import plan_comparison
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.sides import Side, open_sides

FLAGS = "--w 48 --h 32 --f 9 --d 7 --s 2 --l 3 --n a blue block"


def planned(tmp_path, text, **settings):
    (tmp_path / "prompts.txt").write_text(text)
    given = {"prompts": tmp_path / "prompts.txt", "model": "builtin", **settings}
    return plan_comparison([Side("base"), Side("other")], CompareSettings.parse(given))


def test_every_side_samples_a_prompt_with_its_own_settings(tmp_path):
    (tmp_path / "prompts.txt").write_text(f"a green block --s 1\na red block {FLAGS}")
    out = tmp_path / "out"
    compare("base", "base", out=out, model="builtin", prompts=tmp_path / "prompts.txt")
    own = {"size": "32x48", "frames": 9, "steps": 2, "guidance": 3.0, "seed": 7}
    alone = generate("a red block", model="builtin", negative_prompt="a blue block", **own)
    write_video(alone, tmp_path / "alone.mp4")
    videos = json.loads((out / "comparison.json").read_text())["videos"]
    red = [video for video in videos if video["caption"] == "a red block"]
    assert [video["sampling_seed"] for video in red] == [7, 7]
    for video in red:
        frames = read_video(out / video["path"]).frames
        assert np.array_equal(frames, read_video(tmp_path / "alone.mp4").frames)


def test_settings_given_to_the_command_win(tmp_path):
    given = {"frames": 5, "steps": 3, "guidance": 1.0, "negative_prompt": ""}
    plan = planned(tmp_path, f"a red block {FLAGS}", size="64x64", seed=0, **given)
    [case] = plan.cases
    assert plan.sampling(case) == plan.pretrained.defaults.model_copy(
        update={"height": 64, "width": 64, **given}
    )
    assert "seed" not in case.settings


def test_what_is_rounded_or_cannot_be_used_is_named_once(tmp_path):
    plan = planned(tmp_path, "a --w 50 --f 12 --fs 3\nb --f 1 --fs 5 --s 5000")
    first, second = map(plan.sampling, plan.cases)
    assert (first.width, first.frames) == (48, 9)
    assert second == plan.pretrained.defaults
    assert plan.notes == [
        "The prompts' settings are rounded for this model: width 50 to 48, frames 12 to 9.",
        "These settings of the prompts cannot be used: --fs, frames 1, steps 5000.",
    ]


def test_a_prompt_repeated_with_its_seed_counts_once(tmp_path):
    text = "a --d 1\na --d 1\na --d 2\na\na"
    assert [case.settings.get("seed") for case in planned(tmp_path, text).cases] == [
        1,
        2,
        None,
        None,
    ]
    assert len(planned(tmp_path, text, seed=3).cases) == 5


def test_a_prompts_placeholder_becomes_the_runs_trigger_word(quick_train, tmp_path):
    (tmp_path / "prompts.txt").write_text("[trigger] rolls --s 1")
    sides = open_sides(["base", quick_train(trigger="zork")], None, False)
    plan = plan_comparison(sides, CompareSettings.parse({"prompts": tmp_path / "prompts.txt"}))
    assert [case.caption for case in plan.cases] == ["zork rolls"]
