import json
import shutil

import numpy as np
import pytest

import motiontune
from motiontune import InputError
from motiontune.backbone.wan.autoencoder import to_signal
from motiontune.backbone.wan.pretrained import open_pretrained


@pytest.fixture
def copy(wan21, tmp_path):
    return shutil.copytree(wan21, tmp_path / "model")


def change(path, **values):
    path.write_text(json.dumps({**json.loads(path.read_text()), **values}))


def test_sizes_and_shift_follow_from_the_checkpoint(wan21, wan5b):
    older, newer = open_pretrained(wan21), open_pretrained(wan5b)
    assert (older.geometry.token_width, older.shift, older.takes_image) == (16, 3, False)
    assert (newer.geometry.token_width, newer.shift, newer.takes_image) == (32, 5, True)


def test_a_model_that_states_no_defaults_gets_those_of_its_family(any_wan, tmp_path):
    folder = shutil.copytree(any_wan, tmp_path / "model", ignore=lambda *_: ["motiontune.json"])
    defaults = motiontune.sampling_defaults(folder)
    expected = (121, 704, 1280, 24) if "5b" in any_wan.name else (81, 480, 832, 16)
    assert (defaults.frames, defaults.height, defaults.width, defaults.fps) == expected


def test_a_hub_name_downloads_config_files_first_and_each_part_from_that_commit(wan21, monkeypatch):
    requests = []

    def download(name, allow_patterns, revision):
        requests.append((name, allow_patterns, revision))
        return wan21

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    pretrained = open_pretrained("Wan-AI/Wan2.1-T2V-1.3B-Diffusers")
    assert all(pattern.endswith(".json") for pattern in requests[0][1])
    assert pretrained.part("vae") == wan21 / "vae"
    assert requests[1:] == [("Wan-AI/Wan2.1-T2V-1.3B-Diffusers", ["vae/*"], wan21.name)]
    assert open_pretrained(pretrained.name) == pretrained
    assert requests[2][2] == wan21.name


def test_defaults_stay_within_the_models_positions(copy):
    (copy / "motiontune.json").unlink()
    change(copy / "transformer/config.json", rope_max_seq_len=16)
    defaults = motiontune.sampling_defaults(copy)
    assert (defaults.frames, defaults.height, defaults.width) == (61, 256, 256)


def test_a_mistyped_folder_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="no model folder models/private"):
        open_pretrained("models/private")


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        ("model_index.json", {"boundary_ratio": 0.875}, "transformer_2"),
        ("transformer/config.json", {"image_dim": 1280}, "Wan 2.1 I2V"),
        ("transformer/config.json", {"in_channels": 36}, "other channels"),
        ("transformer/config.json", {"_class_name": "FluxTransformer2DModel"}, "Flux"),
        ("transformer/config.json", {"patch_size": None}, "not those of a Wan model"),
        ("scheduler/scheduler_config.json", {"prediction_type": "epsilon"}, "flow_prediction"),
        ("transformer/config.json", {"num_layers": 5}, "whole copy"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_reason(copy, file, values, message):
    change(copy / file, **values)
    with pytest.raises(InputError, match=message):
        motiontune.generate("a block", model=copy)


@pytest.mark.parametrize("part", ["transformer", "vae", "text_encoder"])
def test_truncated_weights_are_named(copy, part):
    [weights] = (copy / part).glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"Cannot load .*{part}"):
        motiontune.generate("a block", model=copy)


def test_black_and_white_reach_the_vae_as_exactly_minus_one_and_one():
    frames = np.array([0, 255], np.uint8).repeat(3).reshape(1, 2, 1, 1, 3)
    assert to_signal(frames)[0, :, :, 0, 0].tolist() == [[-1, 1]] * 3
