import json
import pickle

import numpy as np
import pytest
import torch
from diffusers import WanPipeline, WanTransformer3DModel
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file

from motiontune import InputError
from motiontune.backbone.lora.layers import Layer, Lora, target_layers, with_lora
from motiontune.backbone.wan.experts import adapter_digest, split_at
from motiontune.backbone.wan.forward import forward, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.files.storage import file_digest
from motiontune.finetune.adapters import read_adapters
from motiontune.tracks.modules import TAP_MODULES
from motiontune.training.runs.folder import find_weights

TINY = Dimensions(blocks=4, width=24, ffn_width=40, heads=2)
DOWN, UP = torch.arange(48.0).view(2, 24), torch.arange(48.0).view(24, 2)


def read(tmp_path, tensors, dimensions=TINY, **metadata):
    save_file(tensors, tmp_path / "lora.safetensors", {"format": "pt", **metadata})
    return read_adapters(tmp_path / "lora.safetensors", dimensions, 1, TAP_MODULES).each[0].lora


@pytest.mark.parametrize(
    ("stem", "down", "up"),
    [
        ("diffusion_model.blocks.3.cross_attn.o", "lora_A", "lora_B"),
        ("diffusion_model.blocks.3.cross_attn.o", "lora_down", "lora_up"),
        ("transformer.blocks.3.attn2.to_out.0", "lora_A", "lora_B"),
        ("transformer.blocks.3.attn2.to_out.0", "lora.down", "lora.up"),
        ("lora_unet_blocks_3_cross_attn_o", "lora_down", "lora_up"),
        ("blocks.3.cross_attn.o", "lora_A.default", "lora_B.default"),
        ("base_model.model.blocks.3.attn2.to_out.0", "lora_A", "lora_B"),
        ("transformer._orig_mod.blocks.3.attn2.to_out.0", "lora_A", "lora_B"),
        ("diffusion_model.blocks.3._orig_mod.cross_attn.o", "lora_A", "lora_B"),
        ("lora_unet__orig_mod_blocks_3__orig_mod_cross_attn_o", "lora_down", "lora_up"),
    ],
)
def test_every_spelling_loads_with_alpha_folded_in(tmp_path, stem, down, up):
    alpha = torch.tensor(8.0)
    tensors = {f"{stem}.{down}.weight": DOWN, f"{stem}.{up}.weight": UP, f"{stem}.alpha": alpha}
    [(layer, factors)] = read(tmp_path, tensors).factors.items()
    assert layer == Layer(3, "cross_attn.o")
    torch.testing.assert_close(factors.up @ factors.down, 4 * UP @ DOWN)


def save_as_a_pipeline(model, config, folder):
    model.add_adapter(config)
    weights = get_peft_model_state_dict(model)
    WanPipeline.save_lora_weights(
        folder, weights, transformer_lora_adapter_metadata=config.to_dict()
    )


def save_as_a_model(model, config, folder):
    model.add_adapter(config)
    model.save_lora_adapter(folder)


def save_with_peft(model, config, folder):
    get_peft_model(model, config).save_pretrained(folder)


def save_compiled_with_peft(model, config, folder):
    get_peft_model(torch.compile(model), config).save_pretrained(folder)


def save_as_finetrainers(model, config, folder):
    model.add_adapter(config)
    weights = {f"transformer.{k}": v for k, v in get_peft_model_state_dict(model).items()}
    header = {"lora_config": json.dumps(config.to_dict(), default=list)}
    save_file(weights, folder / "pytorch_lora_weights.safetensors", header)


@pytest.mark.parametrize("rslora", [False, True])
@pytest.mark.parametrize(
    "save",
    [
        save_as_a_pipeline,
        save_as_a_model,
        save_with_peft,
        save_compiled_with_peft,
        save_as_finetrainers,
    ],
)
def test_a_saved_lora_acts_as_it_did_under_peft(wan21, tmp_path, save, rslora):
    torch.manual_seed(0)
    model, bare = (WanTransformer3DModel.from_pretrained(wan21 / "transformer") for _ in range(2))
    config = LoraConfig(
        r=4,
        lora_alpha=12,
        target_modules=["to_q", "to_v", "ffn.net.2"],
        alpha_pattern={"attn2.to_v": 2, r"blocks\.[01]\..*to_q": 5},
        rank_pattern={"ffn.net.2": 3},
        init_lora_weights=False,
        use_rslora=rslora,
    )
    save(model, config, tmp_path)
    latents, states = torch.randn(1, 4, 2, 4, 4), torch.randn(512, 16)
    expected = model(latents, torch.tensor([500.0]), states[None]).sample

    with with_lora(
        bare, read_adapters(find_weights(tmp_path)[0], TINY, 1, TAP_MODULES).each[0].lora
    ):
        ours = forward(bare, latents, torch.tensor([[0.5]]), read_text(bare, [states])).velocity
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


PAIR = {"blocks.0.self_attn.q.lora_A.weight": DOWN, "blocks.0.self_attn.q.lora_B.weight": UP}
SETTINGS = json.dumps({"r": 2, "lora_alpha": 8})


def scale_of(path):
    [factors] = read_adapters(path, TINY, 1, TAP_MODULES).each[0].lora.factors.values()
    return ((factors.up @ factors.down).sum() / (UP @ DOWN).sum()).item()


@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ({"lora_config": SETTINGS}, 4),
        ({"alpha": "8"}, 4),
        ({"lora_alpha": "1.0", "lora_rank": "2"}, 0.5),
        ({"lora_config": json.dumps({"lora_alpha": 8, "alpha_pattern": {"q": 6}})}, 3),
        ({"alpha": "2", "rank": "2"}, 1),
        ({"alpha": "16", "rank": "16"}, 1),  # resized since, and never scaled
        ({"ss_network_alpha": "8", "ss_network_dim": "2"}, 1),  # folded in by musubi's converter
    ],
)
def test_a_headers_alpha_applies_and_changes_the_digest_only_then(tmp_path, header, scale):
    save_file(PAIR, file := tmp_path / "lora.safetensors", header)
    assert scale_of(file) == pytest.approx(scale)
    assert (adapter_digest(file, split_at(None)) == file_digest(file)) == (scale == 1)


def test_an_alpha_tensor_is_not_scaled_again_by_the_header(tmp_path):
    tensors = {**PAIR, "blocks.0.self_attn.q.alpha": torch.tensor(8.0)}
    save_file(tensors, file := tmp_path / "lora.safetensors", {"lora_config": SETTINGS})
    assert scale_of(file) == pytest.approx(4)
    assert adapter_digest(file, split_at(None)) == file_digest(file)


def test_the_digest_follows_the_alpha_in_a_config_file(tmp_path):
    save_file(PAIR, file := tmp_path / "adapter_model.safetensors")
    digests = []
    for alpha in (2, 4, 8):
        (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 2, "lora_alpha": alpha}))
        digests.append(adapter_digest(file, split_at(None)))
    assert digests[0] == file_digest(file) and len(set(digests)) == 3


def test_a_config_file_scales_no_lora_but_its_own(tmp_path):
    (config := tmp_path / "adapter_config.json").write_text(SETTINGS)
    save_file(PAIR, renamed := tmp_path / "dance.safetensors")
    save_file(PAIR, export := tmp_path / "export.safetensors", {"software": "motiontune"})
    assert (scale_of(renamed), scale_of(export)) == pytest.approx((4, 1))
    config.write_text(json.dumps({"r": 16, "lora_alpha": 8}))
    assert scale_of(renamed) == pytest.approx(1)
    config.write_text(SETTINGS)
    save_file(PAIR, own := tmp_path / "adapter_model.safetensors")
    assert (scale_of(renamed), scale_of(own)) == pytest.approx((1, 4))


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({**PAIR, "blocks.0.self_attn.q.diff_b": torch.ones(24)}, "diff_b"),
        ({**PAIR, "blocks.0.self_attn.q.dora_scale": torch.ones(24)}, "dora_scale"),
        ({"blocks.0.self_attn.q.lora_A.weight": DOWN}, "no matching pair"),
        ({k.replace(".0.", ".30."): v for k, v in PAIR.items()}, "another model"),
        ({k: v.repeat(2, 2) for k, v in PAIR.items()}, "another model"),
        ({k: v * torch.nan for k, v in PAIR.items()}, "not finite"),
        ({}, "no LoRA weights"),
        ({**PAIR, "transformer.blocks.0.attn1.to_q.lora_B.weight": 2 * UP}, "two LoRAs"),
        ({**PAIR, "blocks.0.self_attn.q.alpha": torch.tensor(0.0)}, "would do nothing"),
    ],
)
def test_a_file_that_would_not_load_whole_is_refused(tmp_path, tensors, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, tensors)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"lora_adapter_metadata": json.dumps({"transformer.lora_alpha": "x"})}, "damaged"),
        ({"lora_config": "[1]"}, "damaged"),
        ({"lora_config": json.dumps({"alpha_pattern": {"(": 1}})}, "damaged"),
        ({"alpha": "nan"}, "damaged"),
        ({"alpha": "8", "rank": "16"}, "strength is unknown"),
        ({"lora_config": json.dumps({"init_lora_weights": "pissa_niter_4"})}, "base model"),
    ],
)
def test_settings_that_leave_the_effect_unknown_are_refused(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, PAIR, **header)


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "lora.pt").write_bytes(pickle.dumps({"weights": [1, 2, 3]}))
    with pytest.raises(InputError, match="not a safetensors file"):
        read_adapters(tmp_path / "lora.pt", TINY, 1, TAP_MODULES)


def test_damage_to_a_runs_weights_is_never_read_as_other_weights(quick_train, tmp_path):
    whole = quick_train(preset="full") / "adapter.safetensors"
    expected, content = read_adapters(whole, TINY, 1, TAP_MODULES).parameters, whole.read_bytes()
    random, refused = np.random.default_rng(0), 0
    for _ in range(170):
        damaged = bytearray(content)
        if random.random() < 0.3:
            del damaged[random.integers(len(content)) :]
        else:
            damaged[int(len(content) * random.random() ** 3)] ^= 1 << random.integers(8)
        (tmp_path / "damaged.safetensors").write_bytes(damaged)
        try:
            found = read_adapters(tmp_path / "damaged.safetensors", TINY, 1, TAP_MODULES).parameters
        except InputError as error:
            assert "damaged.safetensors" in str(error)
            refused += 1
        else:
            torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert refused > 150


def test_a_wider_lora_starts_exactly_as_its_warm_start(tmp_path):
    start = read(
        tmp_path,
        {
            **PAIR,
            "blocks.1.ffn.2.lora_A.weight": torch.ones(1, 40),
            "blocks.1.ffn.2.lora_B.weight": torch.ones(24, 1),
        },
    )
    wider = Lora.fresh(TINY, target_layers(TINY, feed_forward=False), 5, 0, start)
    assert len(wider.factors) == 4 * 8 + 1
    for layer, (down, up) in wider.factors.items():
        old = start.factors.get(layer)
        assert len(down) == 5 and down.abs().sum(dim=1).all()
        torch.testing.assert_close(up @ down, old.up @ old.down if old else torch.zeros(24, 24))
