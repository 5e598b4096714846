"""Bernini-R, against a naive sampler on stock diffusers that goes frame by frame in fp64."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from diffusers import UniPCMultistepScheduler, WanTransformer3DModel
from huggingface_hub.utils import filter_repo_objects
from torch.nn import functional as F

import motiontune
from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.sampler import seeded_noise
from motiontune.backbone.wan.pretrained import BERNINI, open_pretrained
from motiontune.backbone.wan.text import encode_text
from motiontune.data.examples import Examples
from motiontune.files.cache import Cache

CPU = torch.device("cpu")


def naive_velocity(model, sources, target, timestep, states):
    """The streams end to end as one video, each with its own positions turned by its number."""
    turn = (10000 ** (-torch.arange(0, 12, 2) / 12)).repeat_interleave(2)
    numbered = [*enumerate(sources, start=1), (0, target)]
    angles = torch.cat([torch.atan2(*model.rope(z)[::-1]) + n * turn for n, z in numbered], dim=1)
    text = F.pad(states, (0, 0, 0, 512 - len(states)))[None]
    with model.rope.register_forward_hook(lambda *_: (angles.cos(), angles.sin())):
        whole = model(torch.cat([*sources, target], dim=2), timestep[None], text).sample
    return whole[:, :, -target.shape[2] :]


@torch.no_grad()
def naive_sample(model, latents, sources, text, negative, steps):
    """The clean latents, and the length of each difference before it was clipped."""
    scheduler = UniPCMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5
    )
    scheduler.set_timesteps(steps)
    lengths = []
    for timestep, sigma in zip(scheduler.timesteps, scheduler.sigmas[:-1], strict=True):
        asked, unasked = (
            (latents - sigma * naive_velocity(model, sources, latents, timestep, states)).double()
            for states in (text, negative)
        )
        for frame in range(latents.shape[2]):
            axis = asked[0, :, frame]
            difference = axis - unasked[0, :, frame]
            lengths.append(difference.norm().item())
            difference = difference * min(1, 50 / lengths[-1])
            along = axis * (difference * axis).sum() / axis.square().sum()
            unasked[0, :, frame] += 4 * (difference - along + 0.5 * along)
        velocity = (latents - unasked.float()) / sigma
        latents = scheduler.step(velocity, timestep, latents).prev_sample
    return latents, lengths


@pytest.mark.parametrize("source_frames", [(), (3,), (2, 1)])
def test_sampling_equals_the_naive_sampler_above_and_below_the_clipped_length(
    bernini, source_frames
):
    torch.manual_seed(0)
    pipeline = Pipeline(open_pretrained(bernini), CPU)
    stock = WanTransformer3DModel.from_pretrained(bernini / "transformer")
    for model in (stock, pipeline.load_transformer()):
        model.proj_out.weight.data *= 30
    noise, negative = torch.randn(2, 4, 3, 6, 8), 60 * torch.randn(9, 16)
    texts = [60 * torch.randn(length, 16) for length in (40, 7)]
    sources = [torch.randn(2, 4, frames, 6, 8) for frames in source_frames]
    sampling = pipeline.pretrained.defaults.model_copy(update={"steps": 5, "guidance": 4})
    ours = pipeline.denoise(noise, Conditions(texts, negative, sources=sources), sampling)
    lengths = []
    for n, text in enumerate(texts):
        own = [source[n, None] for source in sources]
        expected, found = naive_sample(stock, noise[n, None], own, text, negative, 5)
        assert (ours[n] - expected[0]).abs().max() < 1e-4 * expected.abs().max()
        lengths += found
    assert min(lengths) < 50 < max(lengths)


def test_generate_puts_the_task_first_and_projects_its_guidance(bernini):
    pipeline = Pipeline(open_pretrained(bernini), CPU)
    prompt = "You are a helpful assistant specialized in text-to-video generation.a red block"
    texts = pipeline.encode_texts([prompt, pipeline.pretrained.defaults.negative_prompt])
    stock = WanTransformer3DModel.from_pretrained(bernini / "transformer")
    expected, _ = naive_sample(stock, seeded_noise((4, 3, 8, 8), [2]), [], *texts, 3)
    with patch.object(Pipeline, "decode", autospec=True, side_effect=Pipeline.decode) as decode:
        motiontune.generate(" a red block", model=bernini, seed=2)
    torch.testing.assert_close(decode.call_args.args[1], expected, atol=1e-4, rtol=0)


def test_training_and_its_previews_put_the_task_before_every_caption(
    bernini, quick_train, tmp_path, monkeypatch
):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    with patch("motiontune.backbone.pipeline.encode_text", wraps=encode_text) as encoded:
        quick_train(model=bernini, preset="flow", steps=1, frames=5, size="32x32", previews=1)
    _, *captions = (call.args[2] for call in encoded.call_args_list)
    assert captions and all("text-to-video generation.a " in caption for caption in captions)


def test_its_name_opens_it_from_config_files_with_the_published_defaults(
    bernini, tmp_path, monkeypatch
):
    def download(name, allow_patterns, revision):
        names = [str(path.relative_to(bernini)) for path in bernini.rglob("*.*")]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            if name != "motiontune.json":
                (tmp_path / name).parent.mkdir(exist_ok=True)
                shutil.copy(bernini / name, tmp_path / name)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    pretrained = open_pretrained(BERNINI)
    defaults, editing = pretrained.defaults, pretrained.editing
    assert not list(tmp_path.rglob("*.safetensors"))
    assert (defaults.frames, defaults.size, defaults.fps) == (81, (480, 848), 16)
    assert (defaults.steps, defaults.guidance, editing.guidance, pretrained.shift) == (40, 4, 4, 5)
    assert editing.edit_prefix.endswith("colors, textures, and the subject's pose or action.")
    levels = Pipeline(pretrained, CPU).sigmas(defaults.steps)
    assert [int(1000 * levels[step]) for step in (0, 7)] == [999, 959]


def test_its_negative_prompt_is_read_uncleaned_even_from_a_cache_that_wan_filled(
    bernini, wan21, tmp_path, monkeypatch
):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path))
    negative = motiontune.sampling_defaults(bernini).negative_prompt
    with patch("motiontune.backbone.wan.text.cleaned", lambda text: "cleaned"):
        wan, own = (
            Examples(Pipeline(open_pretrained(model), CPU), Cache()).text(negative)
            for model in (wan21, bernini)
        )
    assert not np.array_equal(wan, own)


def test_the_bernini_of_two_experts_is_refused_by_name(bernini, tmp_path):
    folder = shutil.copytree(bernini, tmp_path / "large")
    (folder / "config.json").write_text(json.dumps({"model_type": "bernini_renderer"}))
    with pytest.raises(motiontune.InputError, match=f"two experts. Use {BERNINI}"):
        open_pretrained(folder)
