"""A picture with a caption is a clip of one frame."""

import json
from unittest.mock import patch

import PIL.Image
import pytest

import motiontune
from motiontune.finetune.objective import predict


def add_stills(clips, folder):
    folder.mkdir(exist_ok=True)
    for number, clip in enumerate(sorted(clips.rglob("*.mp4"))):
        path = folder / f"still{number}.{('png', 'jpg')[number % 2]}"
        PIL.Image.fromarray(motiontune.read_video(clip).frames[0]).save(path)
        path.with_suffix(".txt").write_text(clip.with_suffix(".txt").read_text())
    return folder


def test_pictures_alone_teach_a_look_and_are_previewed(world_clips, tmp_path):
    stills, run = add_stills(world_clips, tmp_path / "stills"), tmp_path / "run"
    for path in stills.glob("*g"):
        PIL.Image.open(path).point(lambda value: 255 - value).save(path)
    quick = {"steps": 20, "batch_size": 4, "warmup_steps": 0, "previews": 1}
    with pytest.raises(motiontune.InputError, match=r"only pictures.*--preset flow"):
        motiontune.train(stills, out=run, model="builtin", **quick)
    result = motiontune.train(stills, out=run, model="builtin", preset="flow", **quick)
    assert result.heldout_loss < 0.9 * result.heldout_loss_before
    assert motiontune.generate("a red block", run, frames=1, steps=2).frames.shape == (1, 64, 64, 3)


@pytest.mark.parametrize("model", ["wan5b", "a14b_image"])
def test_pictures_train_beside_videos_even_where_those_start_from_an_image(
    model, request, own_clips, quick_train, tmp_path
):
    add_stills(own_clips, own_clips / "stills")
    settings = {"frames": 5, "size": "32x32", "image_share": 1.0}
    settings["model"] = request.getfixturevalue(model)
    plan = motiontune.train(own_clips, out=tmp_path / "run", dry_run=True, **settings)
    assert {shape.split("x")[0] for shape in plan.shapes} == {"1", "5"}
    run = quick_train(clips=own_clips, steps=8, batch_size=1, preset="full", **settings)
    steps = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()][1:]
    assert all(step["flow_loss"] > 0 and step["gradient_norm"] > 0 for step in steps)


def test_the_preset_motion_spends_no_step_on_a_picture(own_clips, quick_train):
    add_stills(own_clips, own_clips / "stills")
    with patch("motiontune.finetune.objective.predict", wraps=predict) as seen:
        quick_train(clips=own_clips, batch_size=8, frames=5, size="32x32")
    assert {call.args[1].latents.shape[2] for call in seen.call_args_list} == {2}
