import json
import re
from unittest.mock import patch

import numpy as np
import pytest
import torch

import motiontune
from motiontune import InputError
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.cli.main import run as command


@pytest.fixture
def plan(world_clips, tmp_path):
    """The paper's setting."""

    def dry_run(model, **settings):
        place = {"out": tmp_path / "run", "model": model}
        return motiontune.train(world_clips, config="paper", dry_run=True, **place, **settings)

    return dry_run


def record(run):
    return json.loads((run / "run.json").read_text())


def losses(run):
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["heldout_loss"] for line in lines]


def test_the_papers_setting_on_the_5b_is_planned_within_16_gb(configs_of_the_5b, plan):
    small, large = plan(configs_of_the_5b, memory=16), plan(configs_of_the_5b, memory=48)
    assert list(small.shapes) == ["17x480x832"] and small.refusal is None
    assert 2 * small.total_parameters < small.memory_bytes < 16e9
    assert (small.fp8, small.offloaded_blocks, small.seconds) == (False, 0, None)
    assert large.checkpointed_blocks == 0 < small.checkpointed_blocks


def test_a_14b_is_planned_within_24_gb_with_the_same_numbers(configs_of_the_14b, plan):
    found = plan(configs_of_the_14b, memory=24, host_memory=64)
    assert found.memory_bytes < 24e9 and found.refusal is None
    assert found.offloaded_blocks > 0 and not found.fp8
    fewer = plan(
        configs_of_the_14b, memory=24, offloaded_blocks=found.offloaded_blocks - 1, fp8=False
    )
    assert f"Use --offloaded-blocks {found.offloaded_blocks}." in str(fewer)


def test_fp8_is_chosen_only_when_main_memory_cannot_hold_both_experts(configs_of_the_a14b, plan):
    roomy, tight = (plan(configs_of_the_a14b, memory=24, host_memory=gb) for gb in (128, 64))
    assert not roomy.fp8 and roomy.host_memory_bytes > 2 * roomy.total_parameters
    assert tight.fp8 and tight.settings["fp8"] and "stored in fp8" in str(tight)
    assert tight.memory_bytes < 24e9 and tight.host_memory_bytes < 64e9 and not tight.refusal
    refusal = plan(configs_of_the_a14b, memory=24, host_memory=64, fp8=False).refusal
    assert re.search(r"of main memory .* Use --fp8\.", refusal)


def test_the_length_that_a_refusal_offers_is_the_longest_that_fits(configs_of_the_14b, plan):
    frames = int(re.search(r"Use --frames (\d+)", plan(configs_of_the_14b, memory=8).refusal)[1])
    assert plan(configs_of_the_14b, memory=8, frames=frames).refusal is None
    assert plan(configs_of_the_14b, memory=8, frames=frames + 4).refusal


def test_the_command_line_plans_for_a_card_that_is_not_here(configs_of_the_5b, world_clips, capsys):
    given = ["train", str(world_clips), "--out", "-", "--model", str(configs_of_the_5b)]
    for flag, expected in (("--fp8", True), ("--no-fp8", False)):
        assert command([*given, flag, "--memory", "16", "--dry-run", "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["device"], found["fp8"], found["seconds"]) == ("cuda", expected, None)


def test_a_run_is_refused_past_the_memory_that_it_was_given(quick_train, tmp_path):
    with pytest.raises(InputError, match=r"has 0\.5 GiB free"):
        quick_train(memory=0.55)
    assert not (tmp_path / "run").exists()


def test_fp8_is_said_recorded_and_kept_on_resuming(quick_train, capsys):
    settings = {"preset": "full", "frames": 5, "size": "32x32"}
    exact, straight = (quick_train(f"{fp8}", fp8=fp8, **settings) for fp8 in (False, True))
    assert capsys.readouterr().err.count("stored in fp8") == 1
    assert losses(straight) != losses(exact) == pytest.approx(losses(straight), rel=0.02)

    quick_train(fp8=True, steps=1, **settings)
    with pytest.raises(InputError, match="fp8 was True and is now False"):
        quick_train(fp8=False, **settings)
    resumed = quick_train(**settings)
    assert record(resumed)["settings"]["fp8"] is True
    assert losses(resumed) == losses(straight)


def test_a_run_from_before_fp8_cannot_take_it_up_half_way(quick_train):
    run = quick_train(steps=1)
    earlier = record(run)
    del earlier["settings"]["fp8"]
    (run / "run.json").write_text(json.dumps(earlier))
    with pytest.raises(InputError, match="fp8 was False and is now True"):
        quick_train(fp8=True)


@pytest.mark.cuda
@pytest.mark.parametrize("fp8", [False, True])
@pytest.mark.parametrize("model", ["wan21", "a14b_text"])
def test_offloading_leaves_what_a_run_learns_alone(quick_train, request, model, fp8):
    settings = {"model": request.getfixturevalue(model), "preset": "full", "previews": 1}
    runs = [quick_train(f"{n}", offloaded_blocks=n, fp8=fp8, **settings) for n in (0, 3)]
    assert losses(runs[1]) == pytest.approx(losses(runs[0]), rel=0.01)


@pytest.mark.cuda
def test_a_model_that_does_not_fit_the_card_samples_by_offloading(wan21):
    pipeline = Pipeline(open_pretrained(wan21), torch.device("cuda"))
    texts = list(pipeline.encode_texts(["a block", ""]))

    def frames():
        return pipeline.generate(texts[:1], texts[1], [0], pipeline.pretrained.defaults)[0]

    whole = frames()
    with patch("motiontune.backbone.pipeline.free_memory", return_value=0):
        assert np.abs(frames().astype(int) - whole).mean() < 1
    assert pipeline.load_transformer().blocks[-1].attn1.to_q.weight.is_cpu


def test_sampling_through_offloaded_layers_gives_the_same_video(a14b_text):
    def frames(offloaded):
        pipeline = Pipeline(open_pretrained(a14b_text), torch.device("cpu"), offloaded=offloaded)
        text, negative = pipeline.encode_texts(["a block", ""])
        return pipeline.generate([text], negative, [0], pipeline.pretrained.defaults)[0]

    assert np.array_equal(frames(3), frames(0))


@pytest.mark.parametrize("card", [8, 24])
def test_main_memory_that_cannot_hold_the_model_is_named(configs_of_the_14b, plan, card):
    refusal = plan(configs_of_the_14b, memory=card, host_memory=16, rank=1).refusal
    assert "27.6 GiB of main memory" in refusal and "add main memory" in refusal
    assert "cuda" not in refusal and "--size" not in refusal


def test_a_smaller_size_is_not_advised_when_the_weights_alone_do_not_fit(quick_train):
    with pytest.raises(InputError, match=r"of main memory.* however small the clips") as refusal:
        quick_train(memory=0.55)
    assert "--size" not in str(refusal.value)
