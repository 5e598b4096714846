"""The shipped model, through stock diffusers. recipes/builtin/measure.py is the full-size check."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers import WanImageToVideoPipeline, WanPipeline

from motiontune import builtin_model, sampling_defaults
from motiontune.backbone.conditions import Conditions
from motiontune.backbone.denoiser import Denoiser, GuidedExpert
from motiontune.backbone.sampler import sample, seeded_noise
from motiontune.backbone.wan.autoencoder import decode, encode
from motiontune.backbone.wan.text import encode_text
from motiontune.simulator.actions import EXTRAS
from motiontune.simulator.appearances import COLOURS
from motiontune.simulator.clips import caption, draw_clip, draw_pair, instruction, prompts
from motiontune.simulator.measures import does, read_block
from motiontune.simulator.motions import HELD_OUT, MOTIONS, TRAINED


@pytest.fixture(scope="module")
def pipeline():
    return WanPipeline.from_pretrained(builtin_model())


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes/builtin")
    return importlib.import_module


def generate(pipeline, prompt, **options):
    defaults = sampling_defaults("builtin")
    frames = pipeline(
        prompt=prompt,
        negative_prompt=defaults.negative_prompt,
        num_frames=defaults.frames,
        height=defaults.height,
        width=defaults.width,
        num_inference_steps=defaults.steps,
        guidance_scale=defaults.guidance,
        generator=torch.Generator("cpu").manual_seed(0),
        **options,
    ).frames
    return (255 * frames).round().astype(np.uint8)


def test_its_files_are_small_and_load_in_full_precision(pipeline):
    assert sum(path.stat().st_size for path in builtin_model().rglob("*")) < 13e6
    parts = pipeline.vae, pipeline.transformer, pipeline.text_encoder
    assert {parameter.dtype for part in parts for parameter in part.parameters()} == {torch.float32}


def test_it_draws_a_solid_block_of_the_prompted_colour_and_motion(pipeline):
    motions = [name for name in TRAINED if name != "wander"]
    colours = [list(COLOURS)[index % len(COLOURS)] for index in range(len(motions))]
    seen = [read_block(v) for v in generate(pipeline, list(map(caption, colours, motions)))]
    assert [reading.colour for reading in seen] == colours
    assert sum(reading.motion != name for reading, name in zip(seen, motions, strict=True)) <= 1
    assert np.mean([reading.solidity for reading in seen]) > 0.8


@pytest.mark.parametrize("motion", HELD_OUT)
def test_it_cannot_do_a_held_out_motion(pipeline, motion):
    assert not any(does(video, motion) for video in generate(pipeline, prompts(motion)))


def test_it_continues_from_an_image():
    from PIL import Image

    clip = draw_clip(0, 0, ["right"], extras=())
    pipeline = WanImageToVideoPipeline.from_pretrained(builtin_model())
    seen = read_block(generate(pipeline, clip.caption, image=Image.fromarray(clip.frames[0]))[0])
    assert (seen.colour, seen.motion) == (clip.appearance.colour, "right")
    np.testing.assert_allclose(seen.path[0], clip.shot.centres()[0], atol=1)


def test_asked_to_edit_it_recolours_but_replays_the_motion_of_the_source(pipeline):
    pairs = [draw_pair(0, index) for index in range(4)]
    colours = [pair.demo.appearance.colour for pair in pairs]
    asked = [instruction(p.target.motion, c) for p, c in zip(pairs, colours, strict=True)]
    negative, *texts = (
        encode_text(pipeline.tokenizer, pipeline.text_encoder, text) for text in ["", *asked]
    )
    sources = encode(pipeline.vae, np.stack([pair.source.frames for pair in pairs]))
    noise = seeded_noise(sources.shape[1:], range(len(pairs)))
    expert = GuidedExpert(lambda: pipeline.transformer, guidance=1)
    denoiser = Denoiser([expert], Conditions(texts, negative, sources=[sources]))
    edits = sample(denoiser, pipeline.scheduler, noise, steps=16)
    seen = [read_block(video) for video in decode(pipeline.vae, edits)]
    assert [reading.colour for reading in seen] == colours
    assert [reading.motion for reading in seen] == [pair.source.motion for pair in pairs]


def test_its_vae_reaches_30_db_on_the_world(pipeline):
    clips = np.stack([draw_clip(0, index).frames for index in range(0, len(TRAINED), 3)])
    error = decode(pipeline.vae, encode(pipeline.vae, clips)) - clips.astype(float)
    assert 10 * np.log10(255**2 / np.mean(error**2)) > 30


def test_its_tokenizer_has_the_worlds_words_and_spells_out_others(pipeline):
    tokenizer = pipeline.tokenizer
    for motion in MOTIONS:
        text = f"{caption('red', motion, EXTRAS)} {instruction(motion)}"
        assert len(tokenizer.tokenize(text)) == len(text.replace(",", " ,").split())
    text = "A woman signs 'bird' (twice), at 30 fps!"
    assert tokenizer.decode(tokenizer(text).input_ids, skip_special_tokens=True) == text


def test_the_recipe_trains_the_function_that_diffusers_runs(pipeline, recipe):
    whole_clips, vae = recipe("whole_clips"), pipeline.vae
    signal = torch.rand(2, 3, 9, 16, 24, generator=torch.Generator().manual_seed(0)) - 0.5
    with torch.no_grad():
        latents = vae.encode(signal).latent_dist.mean
        torch.testing.assert_close(whole_clips.encode(vae, signal)[0], latents, atol=1e-4, rtol=0)
        output = whole_clips.decode(vae, latents).clamp(-1, 1)
        torch.testing.assert_close(output, vae.decode(latents).sample, atol=1e-4, rtol=0)


def test_the_recipe_starts_from_the_parts_that_ship(pipeline, recipe):
    parts = recipe("parts")
    assert parts.new_tokenizer().get_vocab() == pipeline.tokenizer.get_vocab()
    parts.new_vae().load_state_dict(pipeline.vae.state_dict())
    parts.new_transformer().load_state_dict(pipeline.transformer.state_dict())
