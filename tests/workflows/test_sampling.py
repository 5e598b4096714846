"""What `generate`, `edit` and `compare` say before they sample."""

import re
from unittest.mock import patch

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import motiontune
from motiontune import InputError
from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.simulator.clips import draw_clip
from motiontune.training.memory.duration import sampling_seconds


@pytest.fixture
def said(capsys):
    """What a command says before it loads any weights, on a device of 10 GFLOP/s."""

    def said(command, *arguments, **options):
        with (
            patch.multiple(
                "motiontune.training.memory.duration",
                _linear_rate=lambda *_: 1e10,
                _attention_rate=lambda *_: 1e10,
            ),
            patch("motiontune.backbone.pipeline.Pipeline._load", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            command(*arguments, model="builtin", **options)
        return capsys.readouterr().err

    return said


def seconds(text):
    hours, minutes, rest = map(int, re.search(r"take about (\d+):(\d+):(\d+)", text).groups())
    return 3600 * hours + 60 * minutes + rest


def test_a_long_job_says_its_time_first_and_a_short_one_does_not(said):
    assert "take about" not in said(motiontune.generate, "a block")
    guided, unguided = (
        seconds(said(motiontune.generate, "a block", frames=4001, guidance=g)) for g in (2, 1)
    )
    assert guided == pytest.approx(2 * unguided, abs=2)


def test_an_edits_time_counts_every_try_and_demonstration(said):
    source = motiontune.Video(draw_clip(0, 0).frames, 8)
    one, three, shown = (
        seconds(said(motiontune.edit, source, "slide left", steps=1000, **options))
        for options in ({"tries": 1}, {"tries": 3}, {"tries": 1, "demo": source})
    )
    assert three == pytest.approx(3 * one, abs=2) and shown < one


def test_the_time_follows_the_arithmetic_that_torch_counts():
    """With both rates at 1 and no overhead, the seconds are the floating-point operations."""
    from diffusers import WanTransformer3DModel

    pretrained = open_pretrained("builtin")
    sampling = pretrained.defaults.model_copy(update={"height": 512, "width": 512, "steps": 3})
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        config = WanTransformer3DModel.load_config(pretrained.folder / "transformer")
        model = WanTransformer3DModel.from_config(config)
        model(torch.empty(2, 16, 5, 64, 64), torch.empty(2), torch.empty(2, 1, 64))
    with patch.multiple(
        "motiontune.training.memory.duration",
        _linear_rate=lambda *_: 1,
        _attention_rate=lambda *_: 1,
        _CPU=motiontune.training.memory.duration._Overhead(1, 0),
    ):
        estimate = sampling_seconds(pretrained, sampling, torch.device("cpu"))
    assert estimate == pytest.approx(3 * counter.get_total_flops(), rel=0.02)


def test_more_frames_than_the_model_has_positions_for_are_refused():
    with pytest.raises(InputError, match="up to 4093"):
        motiontune.generate("a block", frames=4097)


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"frames": 4001}, ["17 frames"]),
        ({"size": "2048x2048"}, ["sizes up to about 64x64"]),
        ({"frames": 17, "size": "48x80"}, []),
    ],
)
def test_what_the_model_was_not_trained_on_is_named(said, options, limits):
    text = said(motiontune.generate, "a block", **options)
    assert re.findall(r"was trained on (?:up to )?(.*?)\. Past", text) == limits


def test_a_comparison_names_a_limit_once(said, tmp_path):
    text = said(motiontune.compare, "base", "base", out=tmp_path, prompts="builtin", frames=33)
    assert text.count("was trained on up to 17 frames") == 1


def test_720p_is_within_the_limits_of_a_14b_model(configs_of_the_14b, capsys):
    pretrained = open_pretrained(configs_of_the_14b)
    sampling_settings(pretrained, "1280x720")
    assert not capsys.readouterr().err
    sampling_settings(pretrained, "1088x1920")
    assert "about 720x1280" in capsys.readouterr().err
