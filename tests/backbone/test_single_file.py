"""Transformers in one file, under the names of Wan's own code."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import motiontune
from motiontune import InputError
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.experts import paired_paths
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.backbone.wan.single_file import usual_pipeline

WANS_NAMES = {
    r"^scale_shift_table": "head.modulation",
    r"scale_shift_table": "modulation",
    r"proj_out": "head.head",
    r"condition_embedder.(\w+)_embedder.linear_1": r"\1_embedding.0",
    r"condition_embedder.(\w+)_embedder.linear_2": r"\1_embedding.2",
    r"condition_embedder.time_proj": "time_projection.1",
    r"attn1": "self_attn",
    r"attn2": "cross_attn",
    r"to_out.0": "o",
    r"to_([qkv])": r"\1",
    r"net.0.proj": "0",
    r"net.2": "2",
    r"norm2": "norm3",
}


def single_file(folder, path, prefix="", dtype=torch.float32, extra=None):
    tensors = {}
    for name, tensor in load_file(folder / "diffusion_pytorch_model.safetensors").items():
        for pattern, replacement in WANS_NAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[prefix + name] = tensor.to(dtype)
    save_file({k: v for k, v in (tensors | (extra or {})).items() if v is not None}, path)
    return path


@pytest.mark.parametrize(
    ("prefix", "dtype"), [("", torch.float16), ("model.diffusion_model.", torch.float8_e4m3fn)]
)
def test_a_file_loads_as_the_weights_that_it_holds(wan21, wan5b, tmp_path, prefix, dtype):
    file = single_file(wan5b / "transformer", tmp_path / "wan.safetensors", prefix, dtype)
    loaded, expected = (
        Pipeline(open_pretrained(model), torch.device("cpu")).load_transformer().state_dict()
        for model in (f"{file}+{wan21}", wan5b)
    )
    rounded = {name: tensor.to(dtype).float() for name, tensor in expected.items()}
    torch.testing.assert_close(loaded, rounded, atol=0, rtol=0)


def test_in_bf16_a_file_keeps_in_fp32_what_a_folder_does(wan21, tmp_path, monkeypatch):
    monkeypatch.setattr("motiontune.backbone.pipeline.working_dtype", lambda _: torch.bfloat16)
    file = single_file(wan21 / "transformer", tmp_path / "wan.safetensors")
    loaded, expected = (
        Pipeline(open_pretrained(model), torch.device("cpu")).load_transformer().state_dict()
        for model in (f"{file}+{wan21}", wan21)
    )
    torch.testing.assert_close(loaded, expected, atol=0, rtol=0)


def test_either_of_two_experts_files_gives_the_pipelines_video(a14b_text, tmp_path):
    single_file(a14b_text / "transformer", tmp_path / "wan_high_noise.safetensors")
    low = single_file(a14b_text / "transformer_2", tmp_path / "wan_low_noise.safetensors")
    ours, expected = (
        motiontune.generate("a block", model=model) for model in (f"{low}+{a14b_text}", a14b_text)
    )
    assert np.array_equal(ours.frames, expected.frames)
    low.unlink()
    with pytest.raises(InputError, match=r"no .*wan_low_noise"):
        open_pretrained(f"{tmp_path / 'wan_high_noise.safetensors'}+{a14b_text}")


def test_a_run_remembers_its_file_and_never_fetches_the_pipelines_transformer(
    quick_train, wan21, wan5b, tmp_path, monkeypatch
):
    requests = []

    def download(name, allow_patterns, revision):
        requests.append((revision, *allow_patterns))
        return wan21

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(
        "motiontune.backbone.wan.single_file._PIPELINES", {(24, 4, False): "Wan/Tiny"}
    )
    file = single_file(wan5b / "transformer", tmp_path / "wan.safetensors")
    quick = {"model": file, "preset": "flow", "frames": 5, "size": "32x32"}
    quick_train(steps=1, **quick)
    requests.clear()
    motiontune.generate("a block", quick_train(steps=2, **quick), steps=1)
    assert {revision for revision, *_ in requests} == {wan21.name}
    assert (wan21.name, "vae/*") in requests and (wan21.name, "transformer/*") not in requests
    single_file(wan21 / "transformer", file)
    with pytest.raises(InputError, match="other weights"):
        quick_train(steps=3, **quick)


@pytest.mark.parametrize(
    ("name", "width", "channels", "pipeline"),
    [
        ("wan2.1_t2v_1.3B_fp16", 1536, 16, "Wan2.1-T2V-1.3B"),
        ("wan2.1_t2v_14B_fp16", 5120, 16, "Wan2.1-T2V-14B"),
        ("wan2.2_ti2v_5B_fp16", 3072, 48, "Wan2.2-TI2V-5B"),
        ("wan2.2_t2v_high_noise_14B_fp16", 5120, 16, "Wan2.2-T2V-A14B"),
        ("wan2.2_i2v_low_noise_14B_fp16", 5120, 36, "Wan2.2-I2V-A14B"),
    ],
)
def test_the_other_parts_come_from_the_published_model_of_those_sizes(
    tmp_path, name, width, channels, pipeline
):
    path = tmp_path / f"{name}.safetensors"
    save_file({"patch_embedding.weight": torch.zeros(width, channels, 1, 2, 2)}, path)
    assert usual_pipeline(path) == f"Wan-AI/{pipeline}-Diffusers"


@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("Wan_T2V_LOW_bf16", ["Wan_T2V_HIGH_bf16", "Wan_T2V_LOW_bf16"]),
        ("highway_high", ["highway_high", "highway_low"]),
        ("danceHighNoise", ["danceHighNoise", "danceLowNoise"]),
        ("slow_flow_thigh", []),
    ],
)
def test_partners_differ_by_the_last_high_or_low_of_their_names(name, pair):
    assert [path.name for path in paired_paths(Path("low", name))] == pair


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"scaled_fp8": torch.zeros(2)}, "scaled fp8"),
        ({"blocks.0.ffn.0.weight_scale": torch.ones(())}, "scaled fp8"),
        ({"blocks.0.ffn.0.weight": torch.ones(40, 24, dtype=torch.int8)}, "quantised to I8"),
        ({"blocks.0.ffn.0.lora_A.weight": torch.ones(1)}, "a LoRA"),
        ({"img_emb.proj.0.weight": torch.ones(1)}, "Wan 2.1 I2V"),
        ({"vace_blocks.0.modulation": torch.ones(1)}, "VACE"),
        ({"ref_conv.weight": torch.ones(1)}, "holds ref_conv.weight"),
        ({"blocks.4.modulation": torch.ones(1)}, "5 blocks of width 24.*has 4 blocks"),
        ({"blocks.2.ffn.0.bias": None}, "Cannot load .*wan.safetensors"),
    ],
)
def test_a_form_that_cannot_be_read_is_refused_by_name(wan21, tmp_path, extra, message):
    file = single_file(wan21 / "transformer", tmp_path / "wan.safetensors", extra=extra)
    with pytest.raises(InputError, match=message):
        motiontune.generate("a block", model=f"{file}+{wan21}")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a-Q4_K_M.gguf", "GGUF"), ("a.pth", "a pickle"), ("a.safetensors", "damaged")],
)
def test_other_kinds_of_file_are_refused_unread(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"GGUF")
    with pytest.raises(InputError, match=f"is {message}"):
        open_pretrained(tmp_path / name)
