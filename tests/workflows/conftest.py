import json

import pytest


def write_configs(folder, blocks, heads, ffn_width, channels, stride, index):
    transformer = {
        "patch_size": [1, 2, 2],
        "num_layers": blocks,
        "num_attention_heads": heads,
        "attention_head_dim": 128,
        "ffn_dim": ffn_width,
        "in_channels": channels,
        "out_channels": channels,
    }
    files = {
        "model_index.json": {"_class_name": "WanPipeline", **index},
        "vae/config.json": {"z_dim": channels, "scale_factor_spatial": stride},
        "transformer/config.json": transformer,
        "transformer_2/config.json": transformer,
    }
    for name, config in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(config))
    return folder


@pytest.fixture
def configs_of_the_5b(tmp_path):
    folder = write_configs(tmp_path / "5b", 30, 24, 14336, 48, 16, {"expand_timesteps": True})
    vae = {"z_dim": 48, "scale_factor_spatial": 16, "base_dim": 160, "decoder_base_dim": 256}
    patched = {"is_residual": True, "patch_size": 2, "in_channels": 12, "out_channels": 12}
    (folder / "vae/config.json").write_text(json.dumps(vae | patched))
    return folder


@pytest.fixture
def configs_of_the_14b(tmp_path):
    return write_configs(tmp_path / "14b", 40, 40, 13824, 16, 8, {})


@pytest.fixture
def configs_of_the_a14b(tmp_path):
    return write_configs(tmp_path / "a14b", 40, 40, 13824, 16, 8, {"boundary_ratio": 0.875})


@pytest.fixture
def configs_of_bernini(tmp_path):
    folder = write_configs(tmp_path / "bernini", 30, 12, 8960, 16, 8, {})
    (folder / "model_index.json").unlink()
    config = {"model_type": "bernini_renderer", "skip_transformer_2": True, "shift": 3.0}
    (folder / "config.json").write_text(json.dumps({**config, "switch_dit_boundary": 0}))
    return folder
