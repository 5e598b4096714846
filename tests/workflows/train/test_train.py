import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import motiontune
from motiontune import InputError
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.text import encode_text
from motiontune.finetune.objective import predict
from motiontune.flow import flow_loss
from motiontune.workflows.train.settings import TrainSettings


def weights(run, name="adapter.safetensors"):
    return load_file(run / name)


def log(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def record(run):
    return json.loads((run / "run.json").read_text())


def rewrite(path, change, fps=8):
    motiontune.write_video(motiontune.Video(change(motiontune.read_video(path).frames), fps), path)


@pytest.mark.parametrize("settings", [{"preset": "full"}, {"config": "paper"}])
def test_a_dry_run_on_the_5bs_configs_counts_the_papers_parameters(
    configs_of_the_5b, world_clips, tmp_path, settings
):
    out = tmp_path / "run"
    plan = motiontune.train(world_clips, out=out, model=configs_of_the_5b, dry_run=True, **settings)
    assert (plan.trainable_parameters, plan.total_parameters) == (12_604_420, 5_012_392_132)
    assert plan.settings["tap"] == 15
    assert plan.seconds > 0 and plan.memory_bytes > 2 * plan.total_parameters
    assert not out.exists()


def test_a_job_that_cannot_fit_is_refused_before_it_starts(
    configs_of_the_5b, quick_train, tmp_path
):
    little = patch("motiontune.training.memory.plans.free_memory", return_value=2**30)
    with (
        little,
        pytest.raises(InputError, match=r"needs at least \d+.* GiB of main memory.* smaller model"),
    ):
        quick_train(model=configs_of_the_5b)
    assert not (tmp_path / "run").exists()


def test_a_run_holds_its_record_log_checkpoints_and_page(quick_train, capsys):
    run = quick_train(preset="full", steps=3, previews=1, trigger="zq")
    assert "Expect a time of about" in capsys.readouterr().err
    lines = log(run)
    assert [line["step"] for line in lines] == [0, 1, 2, 3]
    assert "heldout_loss" in lines[0]
    assert lines[-1].keys() >= {
        *(
            "flow_loss",
            "track_loss",
            "visibility_loss",
            "conflict",
            "cosine",
            "gate",
            "heldout_loss",
        )
    }
    assert record(run).keys() >= {"format_version", "settings", "hashes", "versions"}
    assert all(clip["caption"].startswith("zq a ") for clip in record(run)["clips"])
    assert (run / "report.html").read_text().count("<video") == 6


def test_the_best_checkpoint_is_kept_beside_the_last(quick_train):
    losses = [([loss], [loss]) for loss in (4.0, 3.0, 1.0, 2.0)]
    with patch("motiontune.finetune.tuned.clip_losses", side_effect=losses):
        run = quick_train(steps=3)
    for name, step in (("best", 2), ("adapter", 3)):
        expected = weights(run, f"checkpoints/step-000000{step}.safetensors")
        torch.testing.assert_close(weights(run, f"{name}.safetensors"), expected, atol=0, rtol=0)


def test_presets_and_seeds_are_matched_where_they_should_be(quick_train):
    flow, full, other = (
        log(quick_train(f"{preset}{seed}", preset=preset, seed=seed))
        for preset, seed in (("flow", 0), ("full", 0), ("flow", 1))
    )
    assert flow[0]["heldout_loss"] == full[0]["heldout_loss"] == other[0]["heldout_loss"]
    assert flow[1]["flow_loss"] == full[1]["flow_loss"] != other[1]["flow_loss"]


def test_a_batch_equals_its_samples_accumulated(quick_train, wan5b):
    together, apart = (
        log(quick_train(f"{n}", model=wan5b, preset="flow", batch_size=4, micro_batch_size=n))
        for n in (4, 1)
    )
    assert together[-1] == pytest.approx(apart[-1], rel=1e-4)


def test_stopping_and_resuming_gives_the_weights_of_a_straight_run(quick_train):
    settings = {"preset": "full", "warmup_steps": 3}
    straight = quick_train("straight", steps=4, **settings)
    quick_train("resumed", steps=2, **settings)
    resumed = quick_train("resumed", steps=4, model=None, **settings)
    torch.testing.assert_close(weights(resumed), weights(straight), atol=0, rtol=0)
    assert log(resumed) == log(straight)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.001}, r"lr was 0\.02\d* and is now 0\.001.*--init"),
        ({"preset": "flow"}, "preset was motion and is now flow"),
        ({"buckets": False, "rank": 4}, "Give --buckets --rank 8 as before"),
        ({"trigger": "ohwx"}, "trigger was unset and is now ohwx. Put back"),
        ({"steps": 1}, "already at step 2"),
    ],
)
def test_resuming_with_other_settings_is_refused_and_changes_nothing(quick_train, change, message):
    run = quick_train()
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    with pytest.raises(InputError, match=message):
        quick_train(**change)
    assert {path: path.read_bytes() for path in run.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda clip: clip.with_suffix(".txt").write_text("new"), "caption of near/0.mp4 changed"),
        (lambda clip: rewrite(clip, np.flipud), "content of near/0.mp4 changed"),
        (lambda clip: clip.unlink(), "near/0.mp4 is gone"),
    ],
)
def test_resuming_with_other_data_says_what_changed(quick_train, own_clips, change, message):
    quick_train(clips=own_clips)
    change(own_clips / "near/0.mp4")
    with pytest.raises(InputError, match=message):
        quick_train(clips=own_clips, steps=3)


def test_a_default_caption_that_adds_a_clip_to_a_run_is_refused(quick_train, own_clips, capsys):
    (own_clips / "near/0.txt").unlink()
    quick_train(clips=own_clips)
    (own_clips / "near/default.txt").write_text("a block")
    with pytest.raises(InputError, match=r"near/0.mp4 was added"):
        quick_train(clips=own_clips, steps=3)
    assert "default.txt is the caption of 1 clip, such as near/0.mp4" in capsys.readouterr().err


def test_a_run_that_was_shared_without_its_state_and_log_keeps_its_weights(quick_train):
    run = quick_train()
    before = weights(run)
    (run / "state.safetensors").unlink()
    (run / "metrics.jsonl").unlink()
    with pytest.raises(InputError, match=r"cannot resume.*--init"):
        quick_train()
    torch.testing.assert_close(weights(run), before, atol=0, rtol=0)


def test_training_goes_on_when_previews_do_not_fit(quick_train, capsys):
    with patch("motiontune.backbone.pipeline.sample", side_effect=torch.OutOfMemoryError):
        run = quick_train(previews=1)
    assert log(run)[-1]["step"] == 2
    assert capsys.readouterr().err.count("no memory for previews") == 1


def test_windows_are_shortened_only_if_these_clips_would_not_fit(configs_of_the_5b, world_clips):
    def shapes(**settings):
        with (
            patch("motiontune.training.memory.plans.free_memory", return_value=26 * 2**30),
            patch("motiontune.training.memory.plans.total_memory", return_value=26 * 2**30),
        ):
            plan = motiontune.train(
                world_clips, out="-", model=configs_of_the_5b, dry_run=True, **settings
            )
        assert plan.memory_bytes <= plan.free_bytes
        return list(plan.shapes)

    assert shapes() == ["17x64x64"]
    [shape] = shapes(size="704x704")
    assert int(shape.removesuffix("x704x704")) < 17


@pytest.mark.parametrize("source", ["run", "file"])
def test_a_warm_start_begins_where_its_source_ended(quick_train, tmp_path, source):
    first = quick_train("first", preset="flow", rank=4)
    init = (
        first if source == "run" else motiontune.export(first, out=tmp_path / "a.safetensors").path
    )
    second = quick_train("second", preset="full", init=init)
    assert record(second)["settings"]["rank"] == 4
    assert log(second)[0]["heldout_loss"] == log(first)[-1]["heldout_loss"]


def test_only_what_changed_is_encoded_again(quick_train, own_clips, wan21, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    model, runs = shutil.copytree(wan21, tmp_path / "model"), iter("abcdef")

    def encoded():
        with (
            patch("motiontune.data.examples.encode", wraps=encode) as videos,
            patch("motiontune.backbone.pipeline.encode_text", wraps=encode_text) as texts,
        ):
            quick_train(next(runs), clips=own_clips, model=model, preset="flow", max_frames=17)
        return videos.call_count, texts.call_count

    assert encoded() == (6, 7)
    shutil.copy(own_clips / "near/0.mp4", own_clips / "near/copy.mp4")
    (own_clips / "near/copy.txt").write_text("another caption")
    assert encoded() == (0, 1)
    rewrite(own_clips / "near/1.mp4", np.flipud)
    assert encoded() == (1, 0)
    for part, expected in (("vae", (6, 0)), ("text_encoder", (0, 8))):
        with (model / part / "config.json").open("a") as config:
            config.write("\n")
        assert encoded() == expected


def test_clips_of_different_shapes_share_a_step(quick_train, own_clips):
    rewrite(own_clips / "near/0.mp4", lambda frames: frames[:, :32])
    rewrite(own_clips / "near/1.mp4", lambda frames: frames[:6])
    with patch("motiontune.finetune.objective.flow_loss", wraps=flow_loss) as loss:
        quick_train(clips=own_clips, preset="flow", batch_size=6, steps=1, heldout=0)
    shapes = [call.args[1].shape for call in loss.call_args_list]
    assert sum(shape[0] for shape in shapes) == 6
    assert len({shape[1:] for shape in shapes}) == 3


def test_a_single_clip_trains_and_says_that_nothing_is_held_out(
    quick_train, tmp_path, world_clips, capsys
):
    (tmp_path / "one").mkdir()
    for file in world_clips.glob("near/0.*"):
        shutil.copy(file, tmp_path / "one")
    run = quick_train(clips=tmp_path / "one", preset="full")
    assert "Nothing is held out" in capsys.readouterr().err
    assert "heldout_loss" not in log(run)[-1]


def test_a_run_writes_its_videos_at_the_rate_that_it_learned(quick_train, own_clips):
    for path in own_clips.rglob("*.mp4"):
        rewrite(path, np.copy, fps=5)
    assert motiontune.generate("a block", run=quick_train(clips=own_clips)).fps == 5


@pytest.mark.parametrize("required", [False, True])
def test_a_clip_without_tracks_is_named_and_dropped_only_on_request(
    quick_train, own_clips, capsys, required
):
    rewrite(own_clips / "far/4.mp4", np.zeros_like)
    (own_clips / "near/0.mp4").write_bytes(b"not a video")
    with patch("motiontune.finetune.objective.predict", wraps=predict) as seen:
        quick_train(
            clips=own_clips, preset="portable", require_tracks=required, heldout=0, batch_size=5
        )
    fate = "is not used" if required else "trains the flow loss alone"
    messages = capsys.readouterr().err
    assert f"far/4.mp4 {fate}: it has too little texture" in messages
    assert "near/0.mp4: Not used" in messages
    names = {name for call in seen.call_args_list for name in call.args[1].names}
    assert len(names) == 5 - required and ("far/4.mp4" in names) != required


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rate": 1}, "no setting 'learning_rate'"),
        ({"batchsize": 1}, "Did you mean 'batch_size'"),
        ({"preset": "ful"}, "Did you mean 'full'"),
        ({"preset": "paper"}, "--config paper"),
        ({"lr": 5.0}, "less than or equal to 1"),
        ({"steps": 0}, "greater than or equal to 1"),
        ({"frames": 80}, "77 or 81"),
        ({"size": "72x64"}, "64 or 80"),
        ({"tap": 9}, "has 4 blocks"),
        ({"image_share": 0.5}, "text alone"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"offloaded_blocks": 1, "device": "cpu"}, "Drop --offloaded-blocks"),
        ({"memory": 0}, "greater than 0"),
        ({"init": "nowhere"}, "no nowhere"),
    ],
)
def test_a_bad_setting_is_refused_with_the_remedy(quick_train, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        quick_train(**settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_a_settings_file_however_it_was_saved(tmp_path, encoding):
    text = 'rank = 4\r\nbatch-size = 3\r\ntrigger = "café"\r\nsize = [64, 96]\r\nlr = 1\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    settings = TrainSettings.gather(tmp_path / "a.toml", {"rank": 16, "lr": None})
    assert (settings.rank, settings.batch_size, settings.trigger) == (16, 3, "café")
    assert (settings.size, settings.lr) == ("64x96", 1)


def test_a_trigger_in_another_case_is_another_word_and_is_named(quick_train, own_clips, capsys):
    (own_clips / "near/0.txt").write_text("Ohwx slides")
    (own_clips / "near/1.txt").write_text("an ohwx slides")
    run = quick_train(clips=own_clips, trigger="ohwx", steps=1)
    captions = {clip["caption"] for clip in json.loads((run / "run.json").read_text())["clips"]}
    assert {"ohwx Ohwx slides", "an ohwx slides"} <= captions
    assert "put before 1 caption, such as that of near/0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trigger", "caption", "said"),
    [("ohwx", "a ohwx block", ""), (None, "a block", "[trigger] is removed from 1 caption")],
)
def test_a_placeholder_becomes_the_trigger(quick_train, own_clips, capsys, trigger, caption, said):
    (own_clips / "near/0.txt").write_text("a [trigger] block")
    clips = record(quick_train(clips=own_clips, trigger=trigger, steps=1))["clips"]
    assert [clip["caption"] for clip in clips if clip["name"] == "near/0.mp4"] == [caption]
    assert said in capsys.readouterr().err


def test_a_run_resumes_under_the_settings_that_it_recorded(quick_train, world_clips):
    straight = quick_train("straight", steps=3, preset="flow", rank=2, lr=0.01)
    resumed = quick_train("resumed", preset="flow", rank=2, lr=0.01)
    motiontune.train(world_clips, out=resumed, steps=3)
    torch.testing.assert_close(weights(resumed), weights(straight), atol=0, rtol=0)


@pytest.mark.parametrize("command", ["check", "dry run"])
def test_a_caption_that_will_be_cut_short_is_named(own_clips, tmp_path, capsys, command):
    (own_clips / "near/0.txt").write_text("a red block " * 700)
    if command == "check":
        motiontune.check(own_clips)
    else:
        motiontune.train(own_clips, out=tmp_path / "run", dry_run=True)
    assert "The caption of near/0.mp4 has 2,10" in capsys.readouterr().err
