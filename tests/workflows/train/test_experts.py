"""Wan 2.2 A14B, for text and for images, against stock diffusers pipelines."""

import csv
import json
import shutil
from unittest.mock import patch

import numpy as np
import PIL.Image
import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

import motiontune
from motiontune import InputError
from motiontune.data.batches import TrainingSamples
from motiontune.training.step import micro_gradient
from motiontune.video import read_video

PROMPT = "a red block"
SAME = 0.52
"""Rounding to bytes moves a pixel by up to 0.5."""


class Model:
    """A tiny A14B, sampled by us or by diffusers."""

    def __init__(self, folder, tmp_path):
        self.folder, self.stock = folder, DiffusionPipeline.from_pretrained(folder)
        self.stock.set_progress_bar_config(disable=True)
        self.image = tmp_path / "first.png" if "image" in folder.name else None
        if self.image:
            pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
            PIL.Image.fromarray(pixels).save(self.image)

    def ours(self, run=None, **options):
        given = {"model": self.folder, "image": self.image, "seed": 3}
        return motiontune.generate(PROMPT, run, **given, **options).frames

    def distance(self, frames, scales=None):
        high, low = scales or ((3.5, None) if self.image else (4.0, 3.0))
        theirs = self.stock(
            prompt=PROMPT,
            negative_prompt=motiontune.sampling_defaults(self.folder).negative_prompt,
            num_frames=5,
            height=32,
            width=32,
            num_inference_steps=5,
            guidance_scale=high,
            guidance_scale_2=low,
            generator=torch.Generator("cpu").manual_seed(3),
            **({"image": PIL.Image.open(self.image)} if self.image else {}),
        ).frames[0]
        return np.abs(frames - 255 * theirs).max()


@pytest.fixture(params=["a14b_text", "a14b_image"])
def model(request, tmp_path):
    return Model(request.getfixturevalue(request.param), tmp_path)


@pytest.fixture
def text_model(a14b_text, tmp_path):
    return Model(a14b_text, tmp_path)


def test_a_seed_gives_diffusers_video_under_each_experts_guidance(model):
    assert model.distance(model.ours()) < SAME
    assert model.distance(model.ours(guidance=9), (9, None)) < SAME
    unguided_late = model.ours(guidance=9, low_guidance=1)
    assert model.distance(unguided_late, (9, 1)) < SAME < model.distance(unguided_late, (9, 9))


def test_each_sample_trains_the_expert_of_its_level_on_the_loss_that_diffusers_gives(
    model, quick_train
):
    seen, draw = [], TrainingSamples.draw

    def record(objective, batch, checkpoints):
        gradient, logs = micro_gradient(objective, batch, checkpoints)
        parts = gradient.split([each.numel() for each in objective.parameters.values()])
        named = zip(objective.parameters, parts, strict=True)
        reached = {name.split(".")[0] for name, part in named if part.any()}
        seen.append((batch, logs["flow_loss"], reached))
        return gradient, logs

    with (
        patch("motiontune.training.step.micro_gradient", record),
        patch.object(TrainingSamples, "draw", autospec=True, side_effect=draw) as drawn,
    ):
        quick_train(model=model.folder, steps=1, checkpointed_blocks=2, blockwise=True)
    stock = model.stock
    assert [reached for *_, reached in seen] == [{"high"}, {"low"}]
    for (batch, loss, reached), call in zip(seen, drawn.call_args_list, strict=True):
        sample = draw(*call.args)
        is_high = sample.sigma >= stock.config.boundary_ratio
        given = torch.lerp(batch.latents, batch.noise, sample.sigma)
        if model.image:
            first = torch.tensor(sample.window.read()[:1]).movedim(-1, 1) / 127.5 - 1
            given = torch.cat(stock.prepare_latents(first, 1, 4, 32, 32, 5, latents=given), dim=1)
        text = stock.encode_prompt(sample.clip.caption, max_sequence_length=512)[0]
        expert = stock.transformer if is_high else stock.transformer_2
        velocity = expert(given, torch.tensor([1000 * sample.sigma]), text).sample
        assert reached == {"high" if is_high else "low"}
        torch.testing.assert_close(loss, F.mse_loss(velocity, batch.noise - batch.latents))


def test_the_two_exported_files_give_the_runs_video_in_diffusers_and_here(
    model, quick_train, tmp_path
):
    run = quick_train(model=model.folder, previews=1, lr=0.1)
    result = motiontune.export(run, out=tmp_path / "motion.safetensors")
    high, low = (tmp_path / f"motion_{name}.safetensors" for name in ("high", "low"))
    assert (result.path, result.low_path) == (high, low)
    ours = model.ours(run)
    model.stock.load_lora_weights(high)
    assert model.distance(ours) > 3
    model.stock.load_lora_weights(low, load_into_transformer_2=True)
    assert model.distance(ours) < SAME
    assert np.array_equal(model.ours(low), ours)


def test_named_files_act_on_the_experts_that_diffusers_loads_them_into(text_model, tmp_path):
    torch.manual_seed(0)
    one, two = tmp_path / "one.safetensors", tmp_path / "two.safetensors"
    for file in (one, two):
        stem = "diffusion_model.blocks.0.self_attn.v"
        down, up = torch.randn(2, 24), torch.randn(24, 2)
        save_file({f"{stem}.lora_A.weight": down, f"{stem}.lora_B.weight": up}, file)
    low_alone, both = text_model.ours(f"none+{two}"), text_model.ours(f"{one}+{two}")
    with motiontune.attach(text_model.stock, f"none+{two}"):
        assert text_model.distance(low_alone) < SAME
    assert text_model.distance(low_alone) > 3
    text_model.stock.load_lora_weights(two, load_into_transformer_2=True)
    assert text_model.distance(low_alone) < SAME < text_model.distance(both)
    text_model.stock.load_lora_weights(one)
    assert text_model.distance(both) < SAME


def test_one_experts_file_starts_a_run_and_is_a_side(a14b_text, quick_train, tmp_path):
    files = motiontune.export(
        quick_train("first", model=a14b_text, steps=1, rank=3), out=tmp_path / "a.safetensors"
    )
    run = quick_train(model=a14b_text, steps=1, init=f"none+{files.low_path}")
    assert json.loads((run / "run.json").read_text())["settings"]["rank"] == 3
    pair, alone = f"{files.path}+{files.low_path}", f"{files.path}+none"
    (prompts := tmp_path / "prompts.txt").write_text(PROMPT)
    out = tmp_path / "out"
    motiontune.compare(files.path, pair, alone, out=out, model=a14b_text, prompts=prompts, steps=5)
    found, named, high = (
        next((out / "videos" / name).rglob("*.mp4"))
        for name in ("a_high", "a_high-a_low", "a_high-none")
    )
    frames = [read_video(path).frames for path in (found, named, high)]
    assert np.array_equal(frames[0], frames[1]) and not np.array_equal(frames[0], frames[2])


def test_a_run_with_feedback_attaches_to_both_experts_and_comes_off_both(text_model, quick_train):
    run = quick_train(model=text_model.folder, preset="full", steps=4, lr=0.1)
    with motiontune.attach(text_model.stock, run):
        assert text_model.distance(text_model.ours(run)) < SAME
    assert text_model.distance(text_model.ours()) < SAME


def test_resuming_reaches_the_weights_of_an_unbroken_run(a14b_text, quick_train, tmp_path):
    model = shutil.copytree(a14b_text, tmp_path / "model")
    whole = quick_train("whole", model=model)
    quick_train(model=model, steps=1)
    resumed = quick_train(model=model)
    weights = [load_file(run / "adapter.safetensors") for run in (whole, resumed)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    shutil.copytree(model / "transformer", model / "transformer_2", dirs_exist_ok=True)
    with pytest.raises(InputError, match="other weights"):
        quick_train(model=model, steps=3)


def test_a_pair_of_files_warm_starts_each_expert_with_its_own(a14b_text, quick_train, tmp_path):
    def heldout_losses(run):
        lines = (run / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line)["heldout_loss"] for line in lines]

    first = quick_train("first", model=a14b_text, steps=1)
    files = motiontune.export(first, out=tmp_path / "motion.safetensors")
    second = quick_train(model=a14b_text, steps=1, init=files.path)
    assert heldout_losses(second)[0] == heldout_losses(first)[1] != heldout_losses(first)[0]
    shutil.copy(files.path, files.low_path)
    with pytest.raises(InputError, match="warm start"):
        quick_train(model=a14b_text, steps=2, init=files.path)


def test_a_dry_run_counts_both_experts_from_config_files_alone(model, world_clips, tmp_path):
    ignore = shutil.ignore_patterns("*.safetensors")
    configs = shutil.copytree(model.folder, tmp_path / "configs", ignore=ignore)
    plan = motiontune.train(
        world_clips, out=tmp_path / "run", model=configs, preset="flow", dry_run=True
    )
    assert plan.trainable_parameters == 2 * 4 * 8 * (8 * 24 + 24 * 8)
    frozen = plan.total_parameters - plan.trainable_parameters
    assert frozen == 2 * model.stock.transformer.num_parameters()


def test_a_comparison_measures_the_loss_that_the_run_logged(model, quick_train, tmp_path):
    run = quick_train(model=model.folder, steps=1)
    motiontune.compare("base", run, out=tmp_path / "out", steps=2, max_clips=1, side_effects=False)
    rows = csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines())
    found = [float(row["value"]) for row in rows if row["metric"] == "heldout_loss"]
    lines = (run / "metrics.jsonl").read_text().splitlines()
    assert found == pytest.approx([json.loads(line)["heldout_loss"] for line in lines], rel=1e-5)


def test_weights_for_another_number_of_experts_are_refused(a14b_text, wan21, quick_train):
    one, two = quick_train("one", steps=1), quick_train("two", model=a14b_text, steps=1)
    with pytest.raises(InputError, match="for one expert, and this model has two"):
        motiontune.generate(PROMPT, one, model=a14b_text)
    with pytest.raises(InputError, match="two experts, and this model has one"):
        motiontune.generate(PROMPT, two, model=wan21)
    with pytest.raises(InputError, match="no low-noise expert"):
        motiontune.generate(PROMPT, model=wan21, low_guidance=2.0)


def test_the_model_for_images_refuses_to_go_without_one(a14b_image, quick_train, tmp_path):
    with pytest.raises(InputError, match=r"from an image\. Give one"):
        motiontune.generate(PROMPT, model=a14b_image)
    with pytest.raises(InputError, match=r"from an image\. Drop --image-share"):
        quick_train(model=a14b_image, image_share=0.5)
    lora = tmp_path / "a_high.safetensors"
    lora.touch()
    with pytest.raises(InputError, match="needs clips"):
        motiontune.compare("base", lora, out=tmp_path / "out", model=a14b_image)
