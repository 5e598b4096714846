"""Which LoRA file acts on which of two experts."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from motiontune import InputError
from motiontune.backbone.wan.experts import adapter_digest, split_at
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.files.storage import digest, file_digest
from motiontune.finetune.adapters import read_adapters
from motiontune.tracks.modules import TAP_MODULES
from motiontune.training.runs.folder import find_weights

TINY = Dimensions(blocks=4, width=24, ffn_width=40, heads=2)
TWO = split_at(0.875)


@pytest.fixture(autouse=True)
def _in_a_plain_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "a/b/c").mkdir(parents=True)
    monkeypatch.chdir(folder)


def factors(value, prefix=""):
    stem = f"{prefix}blocks.0.self_attn.q"
    up = torch.full((24, 1), float(value))
    return {f"{stem}.lora_A.weight": torch.ones(1, 24), f"{stem}.lora_B.weight": up}


def write(names, **header):
    """Files that add 1, 2, 3 and so on to a weight."""
    paths = [Path(f"{name}.safetensors") for name in names.split()]
    for value, path in enumerate(paths, 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(factors(value), path, header or None)
    return paths


def effects(source):
    """What is added to that weight in the high-noise expert, and in the low-noise one."""
    adapters = read_adapters(find_weights(source)[0], TINY, 2, TAP_MODULES).each
    return [sum(up[0, 0].item() for _, up in each.lora.factors.values()) for each in adapters]


@pytest.mark.parametrize(
    "names",
    [
        "motion_high motion_low",
        "high_noise_high_angle low_noise_high_angle high_noise_low_angle low_noise_low_angle",
        "high_noise_high_angle low_noise_high_angle high_noise_low_angle",
        "high_jump_high high_jump_low low_jump_high",
        "cup_high_lowering cup_low_lowering",
        "dancehigh_HighNoise dancehigh_LowNoise",
        "a_highv2 a_lowv2",
        "Dance_HIGH_fp16 dance_low_fp16",
        "a_high_noise_rank64_bf16 a_low_noise_rank32_bf16 b_low_noise_rank64_bf16",
        "a_high_r16 a_low_r16 a_high_r32 a_low_r32",
        "Wan_high_noise_lora/epoch-4 Wan_low_noise_lora/epoch-4 Wan_low_noise_lora/epoch-3",
        "high_noise_r32/epoch-4 low_noise_r16/epoch-4",
        "high_noise/high_angle low_noise/high_angle high_noise/low_angle",
        "high/a_high low/a_low",
        "out_high/epoch4/adapter_model out_low/epoch4/adapter_model",
    ],
)
def test_either_of_the_first_two_files_finds_the_other(names):
    high, low, *_ = write(names)
    assert effects(high) == effects(low) == effects(high.absolute()) == [1, 2]
    assert adapter_digest(low, TWO) == digest([file_digest(high), file_digest(low)])


def test_an_exports_own_ending_decides_whatever_its_name_holds():
    names = "high_noise_a_high high_noise_a_low low_noise_a_high"
    assert effects(write(names, software="motiontune")[0]) == [1, 2]


@pytest.mark.parametrize(
    "names",
    [
        "high_noise_high_angle high_noise_low_angle",
        "high_angle_high_jump low_angle_high_jump high_angle_low_jump",
        "a_high_noise_r64 a_low_noise_r32 a_low_noise_r16",
        "a_high_noise_r64 a_low_noise_r32 a_high_noise_r32",
        "a_high_noise-000030 a_low_noise-000025",
        "high_noise_lora/epoch-4 low_noise_lora/epoch-3",
        "high_noise/0101_1200/epoch4/adapter_model low_noise/0102_0900/epoch4/adapter_model",
        "high_res/a low_res/a",
        "high_jump",
        "dance_H dance_L",
        "a_high_noise a_low",
    ],
)
def test_a_doubtful_partner_is_a_question(names):
    with pytest.raises(InputError, match=r"Name each expert's file, as HIGH\.safetensors\+LOW"):
        effects(write(names)[0])


@pytest.mark.parametrize(
    ("names", "timesteps", "expected", "said"),
    [
        ("a_high_noise b_low_noise", "", [1, 0], "high-noise expert alone"),
        ("a_low-000010", "", [0, 1], "low-noise expert alone"),
        ("low_noise_high_angle", "", [0, 1], "low-noise expert alone"),
        ("high_noise/high_angle low_noise/low_angle", "", [1, 0], "high-noise expert alone"),
        ("dance", "875,1000", [1, 0], "high-noise expert alone"),
        ("high_jump low_jump", "0,900", [0, 1], "low-noise expert alone"),
        ("dance", "0,1000", [1, 1], "acts on both"),
        ("highway_lowering", "", [1, 1], "acts on both"),
    ],
)
def test_a_file_without_a_partner_says_what_it_acts_on(names, timesteps, expected, said, capsys):
    file = write(names, **{"modelspec.timestep_range": timesteps})[0].absolute()
    assert effects(file) == effects(file) == expected
    assert capsys.readouterr().err.count(said) == 1


@pytest.mark.parametrize(
    ("high", "low"),
    [
        ("diffusion_model.transformer_1.", "diffusion_model.transformer_2."),
        ("transformer.", "transformer_2."),
        ("pipe.dit.", "pipe.dit2."),
    ],
)
def test_one_file_may_hold_a_lora_for_each_expert(high, low):
    save_file({**factors(1, high), **factors(2, low)}, "both.safetensors")
    save_file(factors(2, low), "second.safetensors")
    assert (effects("both.safetensors"), effects("second.safetensors")) == ([1, 2], [0, 2])
    with pytest.raises(InputError, match="this model has one"):
        read_adapters(Path("both.safetensors"), TINY, 1, TAP_MODULES)


def test_each_expert_in_one_file_has_its_own_alpha():
    settings = json.dumps({"transformer.lora_alpha": 3, "transformer_2.lora_alpha": 5})
    tensors = {**factors(1, "transformer."), **factors(1, "transformer_2.")}
    save_file(tensors, "both.safetensors", {"lora_adapter_metadata": settings})
    assert effects("both.safetensors") == [3, 5]


def test_both_files_can_be_named_in_one_argument():
    a, b, plus = write("x/a b c+d")
    sources = {
        f"{a}+{b}": [1, 2],
        f"{b}+{a.absolute()}": [2, 1],
        f"{plus}+x/../{plus}": [3, 3],
        f"{a}+none": [1, 0],
        f"none+{a}": [0, 1],
    }
    assert {source: effects(source) for source in sources} == sources
    assert len({adapter_digest(Path(source), TWO) for source in sources}) == len(sources)


def test_a_pair_that_cannot_be_meant_is_refused():
    high, low = write("a_high a_low")
    with pytest.raises(InputError, match="high-noise file comes first"):
        effects(f"{low}+{high}")
    with pytest.raises(InputError, match=r"There is no b\.safetensors"):
        effects(f"{high}+b.safetensors")
    with pytest.raises(InputError, match="this model has one"):
        read_adapters(Path(f"{high}+{low}"), TINY, 1, TAP_MODULES)
