import json
import pickle

import numpy as np
import pytest
import torch
from diffusers import WanPipeline
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file

from motiontune import InputError
from motiontune.backbone.checkpoint import Dimensions
from motiontune.backbone.forward import forward, read_text
from motiontune.backbone.lora import Layer, Lora, target_layers, with_lora
from motiontune.tracks.adapter import read_adapters

TINY = Dimensions(blocks=4, width=24, ffn_width=40, heads=2)
DOWN, UP = torch.arange(48.0).view(2, 24), torch.arange(48.0).view(24, 2)


def read(tmp_path, tensors, dimensions=TINY, **metadata):
    save_file(tensors, tmp_path / "lora.safetensors", {"format": "pt", **metadata})
    return read_adapters(tmp_path / "lora.safetensors", dimensions).each[0].lora


@pytest.mark.parametrize(
    ("stem", "down", "up"),
    [
        ("diffusion_model.blocks.3.cross_attn.o", "lora_A", "lora_B"),
        ("diffusion_model.blocks.3.cross_attn.o", "lora_down", "lora_up"),
        ("transformer.blocks.3.attn2.to_out.0", "lora_A", "lora_B"),
        ("transformer.blocks.3.attn2.to_out.0", "lora.down", "lora.up"),
        ("lora_unet_blocks_3_cross_attn_o", "lora_down", "lora_up"),
        ("blocks.3.cross_attn.o", "lora_A.default", "lora_B.default"),
    ],
)
def test_every_spelling_loads_with_alpha_folded_in(tmp_path, stem, down, up):
    alpha = torch.tensor(8.0)
    tensors = {f"{stem}.{down}.weight": DOWN, f"{stem}.{up}.weight": UP, f"{stem}.alpha": alpha}
    [(layer, factors)] = read(tmp_path, tensors).factors.items()
    assert layer == Layer(3, "cross_attn.o")
    torch.testing.assert_close(factors.up @ factors.down, 4 * UP @ DOWN)


@pytest.mark.parametrize("rslora", [False, True])
def test_a_file_saved_by_diffusers_acts_as_it_does_there(wan21, tmp_path, rslora):
    torch.manual_seed(0)
    model = WanPipeline.from_pretrained(wan21).transformer
    config = LoraConfig(
        r=4,
        lora_alpha=12,
        target_modules=["to_q", "to_v", "ffn.net.2"],
        alpha_pattern={"attn2.to_v": 2},
        init_lora_weights=False,
        use_rslora=rslora,
    )
    model.add_adapter(config)
    WanPipeline.save_lora_weights(
        tmp_path,
        get_peft_model_state_dict(model),
        transformer_lora_adapter_metadata=config.to_dict(),
    )
    latents, states = torch.randn(1, 4, 2, 4, 4), torch.randn(512, 16)
    expected = model(latents, torch.tensor([500.0]), states[None]).sample

    bare = WanPipeline.from_pretrained(wan21).transformer
    with with_lora(bare, read_adapters(next(tmp_path.glob("*.safetensors")), TINY).each[0].lora):
        ours = forward(bare, latents, torch.tensor([[0.5]]), read_text(bare, [states])).velocity
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


PAIR = {"blocks.0.self_attn.q.lora_A.weight": DOWN, "blocks.0.self_attn.q.lora_B.weight": UP}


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
    ],
)
def test_a_file_that_would_not_load_whole_is_refused(tmp_path, tensors, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, tensors)


def test_damaged_settings_in_the_header_are_refused(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path, PAIR, lora_adapter_metadata=json.dumps({"transformer.lora_alpha": "x"}))


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "lora.pt").write_bytes(pickle.dumps({"weights": [1, 2, 3]}))
    with pytest.raises(InputError, match="not a safetensors file"):
        read_adapters(tmp_path / "lora.pt", TINY)


def test_damage_to_a_runs_weights_is_never_read_as_other_weights(quick_train, tmp_path):
    whole = quick_train(preset="full") / "adapter.safetensors"
    expected, content = read_adapters(whole, TINY).parameters, whole.read_bytes()
    random, refused = np.random.default_rng(0), 0
    for _ in range(170):
        damaged = bytearray(content)
        if random.random() < 0.3:
            del damaged[random.integers(len(content)) :]
        else:
            damaged[int(len(content) * random.random() ** 3)] ^= 1 << random.integers(8)
        (tmp_path / "damaged.safetensors").write_bytes(damaged)
        try:
            found = read_adapters(tmp_path / "damaged.safetensors", TINY).parameters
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
