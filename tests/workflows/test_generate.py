"""`generate`, `export` and `attach`, against stock diffusers pipelines."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import PIL.Image
import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, WanImageToVideoPipeline, WanPipeline
from safetensors import safe_open
from safetensors.torch import load_file
from transformers import T5Config, T5EncoderModel

import motiontune
from motiontune import InputError
from motiontune.backbone.wan.autoencoder import decode
from motiontune.workflows.train.presets import PRESETS

PROMPT = "a  red block &amp; a cafÃ©"  # as messy as the pipeline's cleaning allows


def stock_frames(pipeline, model, seed=3, **changes):
    defaults = motiontune.sampling_defaults(model)
    pipeline.set_progress_bar_config(disable=True)
    options = {
        "negative_prompt": defaults.negative_prompt,
        "num_frames": defaults.frames,
        "height": defaults.height,
        "width": defaults.width,
        "num_inference_steps": defaults.steps,
        "guidance_scale": defaults.guidance,
    }
    generator = torch.Generator("cpu").manual_seed(seed)
    return pipeline(prompt=PROMPT, generator=generator, **{**options, **changes}).frames[0] * 255


def distance(video, frames):
    """At most 0.5 where the video is the frames rounded to bytes."""
    return np.abs(video.frames - frames).max()


SAME = 0.52


@pytest.mark.parametrize("guidance", [1.0, 5.0])
def test_a_seed_gives_the_video_that_diffusers_gives(any_wan, guidance):
    expected = stock_frames(WanPipeline.from_pretrained(any_wan), any_wan, guidance_scale=guidance)
    ours, other = (
        motiontune.generate(PROMPT, model=any_wan, seed=s, guidance=guidance) for s in (3, 4)
    )
    assert distance(ours, expected) < SAME
    assert distance(other, expected) > 10


def test_image_to_video_equals_diffusers(wan5b, tmp_path):
    image = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    image.save(tmp_path / "first.png")
    expected = stock_frames(WanImageToVideoPipeline.from_pretrained(wan5b), wan5b, image=image)
    ours = motiontune.generate(PROMPT, model=wan5b, image=tmp_path / "first.png", seed=3)
    assert distance(ours, expected) < SAME


def test_a_text_only_model_refuses_an_image(wan21):
    with pytest.raises(InputError, match="text alone"):
        motiontune.generate(PROMPT, model=wan21, image="first.png")


@pytest.mark.parametrize("preset", PRESETS)
def test_at_step_0_every_preset_gives_exactly_the_base(quick_train, wan21, tmp_path, preset):
    stop = patch("motiontune.training.loop.step_gradient", side_effect=KeyboardInterrupt)
    with stop, pytest.raises(KeyboardInterrupt):
        quick_train(preset=preset)
    with patch("motiontune.backbone.pipeline.decode", wraps=decode) as decoded:
        motiontune.generate(PROMPT, model=wan21)
        motiontune.generate(PROMPT, run=tmp_path / "run")
    base, tuned = (call.args[1] for call in decoded.call_args_list)
    assert torch.equal(base, tuned)


@pytest.mark.parametrize("settings", [{}, {"preset": "flow", "feed_forward": True, "rank": 3}])
def test_the_export_gives_the_runs_video_in_diffusers(quick_train, any_wan, tmp_path, settings):
    run, file = quick_train(model=any_wan, **settings), tmp_path / "lora.safetensors"
    motiontune.export(run, out=file)
    ours, pipeline = (
        motiontune.generate(PROMPT, run=run, seed=3),
        WanPipeline.from_pretrained(any_wan),
    )
    assert distance(ours, stock_frames(pipeline, any_wan)) > 3
    pipeline.load_lora_weights(file)
    assert distance(ours, stock_frames(pipeline, any_wan)) < SAME
    again = motiontune.generate(PROMPT, run=file, model=any_wan, seed=3)
    assert np.array_equal(again.frames, ours.frames)


def test_an_export_has_comfyui_keys_and_holds_no_caption_or_path(quick_train, tmp_path):
    file = motiontune.export(quick_train(trigger="s3cret"), out=tmp_path / "a.safetensors").path
    assert set(load_file(file)) == {
        f"diffusion_model.blocks.{block}.{kind}_attn.{layer}.lora_{factor}.weight"
        for block in range(4)
        for kind in ("self", "cross")
        for layer in "qkvo"
        for factor in "AB"
    }
    with safe_open(file, "pt") as opened:
        header = opened.metadata()
    record = json.loads((tmp_path / "run/run.json").read_text())
    stated = {"format": "pt", "software": "motiontune", "step": "2", "rank": "8", "clips": "5"}
    assert header.items() >= {**stated, "model_sha256": record["hashes"]["model"]}.items()
    card = (tmp_path / "a.card.md").read_text()
    assert "s3cret" in card and "s3cret" not in str(header)
    for private in "block ", ".mp4", str(tmp_path.parent):
        assert private not in card + str(header)


def test_the_model_card_reads_as_one_and_gives_the_held_out_loss(quick_train, tmp_path):
    from huggingface_hub import ModelCard

    run = quick_train(trigger="<b>[x](y)")
    card = ModelCard.load(motiontune.export(run, out=tmp_path / "a.safetensors").card)
    assert "lora" in card.data.tags
    last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert f"{last['heldout_loss']:.4f} after" in card.text
    assert "\n\n    <b>[x](y)\n\n" in card.text


@pytest.mark.parametrize(
    ("model", "settings", "tasks"),
    [
        ("wan21", {}, ["text-to-video"]),
        ("wan5b", {}, ["text-to-video", "image-to-video"]),
        ("wan5b", {"image_share": 1}, ["image-to-video"]),
        ("a14b_image", {}, ["image-to-video"]),
    ],
)
def test_the_card_is_tagged_with_what_the_run_was_trained_to_do(
    request, quick_train, tmp_path, model, settings, tasks
):
    from huggingface_hub import ModelCard

    run = quick_train(model=request.getfixturevalue(model), steps=1, size="32x32", **settings)
    card = ModelCard.load(motiontune.export(run, out=tmp_path / "a.safetensors").card)
    assert [tag for tag in card.data.tags if tag.endswith("-to-video")] == tasks


def test_an_export_never_replaces_a_runs_own_weights(quick_train):
    run = quick_train()
    (run / "best.safetensors").unlink()
    for name in [
        "adapter.safetensors",
        "best.safetensors",
        "checkpoints",
        "checkpoints/a.safetensors",
    ]:
        with pytest.raises(InputError, match="part of a run"):
            motiontune.export(run, out=run / name)


def test_an_export_that_names_its_own_file_replaces_no_other_lora(quick_train, tmp_path):
    dance, robot = quick_train("dance/run"), quick_train("robot/run", seed=1)
    (loras := tmp_path / "loras").mkdir()
    file = motiontune.export(dance, out=loras).path
    before = {path: path.read_bytes() for path in loras.iterdir()}
    with pytest.raises(InputError, match=r"holds another LoRA.*--out .*NAME.safetensors"):
        motiontune.export(robot, out=loras)
    assert {path: path.read_bytes() for path in loras.iterdir()} == before
    assert motiontune.export(dance, out=loras).path == file
    assert motiontune.export(robot, out=file).path.read_bytes() != before[file]

    file.rename(file.with_stem(f"{file.stem}_high"))  # as two experts would have, with that card
    with pytest.raises(InputError, match="holds another LoRA"):
        motiontune.export(robot, out=loras)


def test_a_run_whose_feedback_matters_is_refused_by_export_and_attaches_whole(
    quick_train, wan21, tmp_path
):
    run = quick_train(preset="full", steps=8, lr=0.05)
    with pytest.raises(InputError, match=r"feedback carries \d+%.*motiontune\.attach"):
        motiontune.export(run, out=tmp_path / "lora.safetensors")
    assert not (tmp_path / "lora.safetensors").exists()

    pipeline = WanPipeline.from_pretrained(wan21)
    base = stock_frames(pipeline, wan21)
    for _ in range(2):
        with motiontune.attach(pipeline, run):
            whole = stock_frames(pipeline, wan21)
            with pytest.raises(InputError, match="has a run attached"):
                motiontune.attach(pipeline, run)
        assert distance(motiontune.generate(PROMPT, run=run, seed=3), whole) < SAME
        assert np.array_equal(stock_frames(pipeline, wan21), base)


def test_a_run_whose_feedback_is_slight_exports_and_says_what_is_left_out(quick_train, tmp_path):
    result = motiontune.export(quick_train(preset="full", lr=1e-4), out=tmp_path / "a.safetensors")
    assert 0 < result.feedback_share <= 0.1
    assert "leaves out the feedback" in str(result)


def test_a_run_of_another_model_is_refused(quick_train):
    with pytest.raises(InputError, match="made for another model"):
        motiontune.generate(PROMPT, run=quick_train(), model="builtin")


def test_a_t5_encoder_and_an_euler_scheduler_work_as_in_diffusers(wan21, tmp_path, quick_train):
    pipeline = WanPipeline.from_pretrained(wan21)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
    encoder = T5EncoderModel(T5Config(vocab_size=len(pipeline.tokenizer), **sizes)).eval()
    pipeline.register_modules(
        text_encoder=encoder, scheduler=FlowMatchEulerDiscreteScheduler(shift=7)
    )
    model = tmp_path / "model"
    pipeline.save_pretrained(model)
    shutil.copy(wan21 / "motiontune.json", model)
    ours = motiontune.generate(PROMPT, model=model, seed=np.int64(3))
    assert distance(ours, stock_frames(pipeline, model)) < SAME
    assert json.loads((quick_train(model=model, steps=1) / "run.json").read_text())["shift"] == 7


def test_frames_too_large_to_decode_whole_are_decoded_in_tiles(wan21):
    def small_device(vae, latents):
        if not vae.use_tiling:
            raise torch.OutOfMemoryError
        return decode(vae, latents)

    with patch("motiontune.backbone.pipeline.decode", small_device):
        tiled = motiontune.generate(PROMPT, model=wan21)
    assert np.array_equal(tiled.frames, motiontune.generate(PROMPT, model=wan21).frames)


def test_the_transformer_leaves_the_device_before_frames_are_tiled(wan21, capsys):
    def crowded_device(vae, latents):
        if not rest.called:
            raise torch.OutOfMemoryError
        return decode(vae, latents)

    with (
        patch("motiontune.backbone.pipeline.decode", crowded_device),
        patch("motiontune.backbone.pipeline.WeightOffloader.rest") as rest,
    ):
        motiontune.generate(PROMPT, model=wan21)
    assert rest.called and "tiles" not in capsys.readouterr().err


def test_a_place_that_cannot_be_written_is_refused_before_sampling(tmp_path):
    (tmp_path / "file").touch()
    with (
        patch("motiontune.backbone.pipeline.sample", None),
        pytest.raises(InputError, match="write"),
    ):
        motiontune.generate(PROMPT, out=tmp_path / "file/a.mp4")


def test_a_model_that_has_changed_under_a_run_is_pointed_out(
    quick_train, wan21, wan5b, tmp_path, capsys
):
    model = shutil.copytree(wan21, tmp_path / "model")
    run = quick_train(model=model, steps=1, trigger="red b")
    motiontune.generate(PROMPT, run)
    messages = capsys.readouterr().err
    assert "other weights" not in messages and "trigger word 'red b'" in messages
    shutil.copytree(wan5b / "transformer", model / "transformer", dirs_exist_ok=True)
    motiontune.generate(PROMPT, run)
    assert "other weights" in capsys.readouterr().err


def test_attaching_keeps_the_pipelines_other_loras(quick_train, wan21, tmp_path):
    run, pipeline = quick_train(), WanPipeline.from_pretrained(wan21)
    pipeline.load_lora_weights(motiontune.export(run, out=tmp_path / "a.safetensors").path, "speed")
    pipeline.set_adapters("speed", 0.5)
    alone = stock_frames(pipeline, wan21)
    with motiontune.attach(pipeline, run):
        assert pipeline.get_active_adapters() == ["speed", "motiontune"]
    assert np.array_equal(stock_frames(pipeline, wan21), alone)


def test_the_feedbacks_share_is_not_rounding_in_bf16(quick_train, tmp_path):
    def share(name):
        run = quick_train(name, preset="full", lr=1e-3)
        return motiontune.export(run, out=tmp_path / f"{name}.safetensors").feedback_share

    exact = share("fp32")
    with patch("motiontune.backbone.pipeline.working_dtype", return_value=torch.bfloat16):
        assert share("bf16") == pytest.approx(exact, rel=0.3)


def test_strength_scales_a_run_as_diffusers_scales_its_export(quick_train, wan21, tmp_path):
    run, pipeline = quick_train(), WanPipeline.from_pretrained(wan21)
    pipeline.load_lora_weights(motiontune.export(run, out=tmp_path / "a.safetensors").path, "a")
    pipeline.set_adapters("a", 0.5)
    expected = stock_frames(pipeline, wan21)
    half, whole = (motiontune.generate(PROMPT, run, seed=3, strength=s) for s in (0.5, 1))
    assert distance(half, expected) < SAME < distance(whole, expected)


def test_strength_0_also_silences_the_feedback(quick_train, wan21):
    silenced = motiontune.generate(PROMPT, quick_train(preset="full", lr=0.05), strength=0)
    assert np.array_equal(silenced.frames, motiontune.generate(PROMPT, model=wan21).frames)


def test_a_run_on_portrait_clips_says_how_to_use_it(quick_train, tmp_path, capsys):
    run = quick_train(size="64x32", buckets=False, trigger="ohwx")
    motiontune.generate("ohwx", run, size="64x64")
    assert "--size" not in capsys.readouterr().err
    motiontune.generate("ohwx", run)
    assert "portrait clips. For their shape, add --size 80x48." in capsys.readouterr().err

    (loras := tmp_path / "loras").mkdir()
    exported = motiontune.export(run, out=loras)
    assert exported.path == loras / "run-step2.safetensors" and exported.path.is_file()
    for text in str(exported), exported.card.read_text():
        assert "9 frames at 8 fps, 64 high and 32 wide" in text
        assert "ohwx" in text and "LoraLoaderModelOnly" in text
