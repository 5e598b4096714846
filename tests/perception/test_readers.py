import numpy as np
import pytest
import torch

from motiontune.perception.behaviour import action_margin, describe, disordered
from motiontune.perception.readers import LAYER, open_reader
from motiontune.simulator.clips import draw_pair

CPU = torch.device("cpu")


def roles(count):
    pairs = [draw_pair(11, index) for index in range(count)]
    return [
        np.stack([getattr(p, role).frames for p in pairs]) for role in ("target", "demo", "source")
    ]


def test_the_descriptor_joins_centred_features_with_their_differences():
    features = np.random.default_rng(0).normal(size=(8, 4, 4, 3))
    grid = features - features.mean(0)
    wanted = np.concatenate([grid, *(grid[s:] - grid[:-s] for s in (1, 2, 4))]).ravel()
    found = describe(torch.tensor(features[None]))[0]
    np.testing.assert_allclose(found, wanted / np.linalg.norm(wanted), atol=1e-6)


def test_a_clip_in_which_nothing_changes_has_no_behaviour():
    assert describe(torch.rand(1, 1, 4, 4, 3).expand(1, 8, 4, 4, 3)).norm() < 0.01


def test_the_margin_is_the_difference_of_two_cosines():
    output, target, source = torch.tensor([[[0.6, 0.8]], [[0.0, 1.0]], [[1.0, 0.0]]])
    assert action_margin(output, target, source).item() == pytest.approx(0.8 - 0.6)


def test_controls_hold_the_clips_own_frames():
    controls = disordered(np.arange(9), np.random.default_rng(0))
    assert controls["reversed"].tolist() == list(range(8, -1, -1))
    assert sorted(controls["shuffled"]) == list(range(9)) != controls["shuffled"].tolist()
    assert controls["repeated"].tolist() == [4] * 9


def test_the_small_reader_sees_the_action_through_another_appearance():
    reader = open_reader("small", 17, (64, 64), CPU)
    target, demo, source = (describe(reader(videos)) for videos in roles(16))
    assert ((target * demo).sum(1) > 0.9).all()
    assert (action_margin(target, demo, source) > 0.3).all()


def test_a_reader_takes_any_length_and_shape_and_passes_a_gradient():
    video = torch.rand(1, 5, 48, 80, 3).mul(255).requires_grad_()
    features = open_reader("small", 5, (48, 80), CPU)(video)
    assert features.shape == (1, 8, 8, 8, 24)
    features.square().sum().backward()
    assert video.grad.flatten(2).any(2).all()


@pytest.mark.downloads
def test_the_vjepa2_reader_gives_the_eighth_layer_of_transformers_own_model():
    from transformers import VJEPA2Model

    video = roles(1)[0][:, :16]
    found = open_reader("vjepa2", 16, (64, 64), CPU)(video)
    model = VJEPA2Model.from_pretrained("facebook/vjepa2-vitl-fpc64-256", crop_size=64)
    pixels = (video / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    states = []
    model.encoder.layer[LAYER].register_forward_pre_hook(lambda _, inputs: states.append(inputs[0]))
    with torch.no_grad():
        model(torch.tensor(pixels).float().movedim(-1, 2), skip_predictor=True)
        wanted = model.encoder.layernorm(states[0])
    torch.testing.assert_close(found, wanted.view(1, 8, 4, 4, -1), atol=1e-3, rtol=1e-3)


def test_vjepa2_is_read_frozen_after_eight_layers_on_a_grid_of_four(tmp_path, monkeypatch):
    from transformers import VJEPA2Config, VJEPA2Model

    torch.manual_seed(0)
    small = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 9}
    predictor = {"pred_hidden_size": 24, "pred_num_attention_heads": 2, "pred_num_hidden_layers": 1}
    model = VJEPA2Model(VJEPA2Config(**small, **predictor, crop_size=128))
    model.save_pretrained(tmp_path)
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))
    video = np.random.default_rng(0).integers(0, 256, (1, 16, 128, 128, 3), np.uint8)
    found = open_reader("vjepa2", 16, (128, 128), CPU)(video)

    pixels = (video / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    del model.encoder.layer[8:]
    tokens = model.get_vision_features(torch.tensor(pixels).float().movedim(-1, 2))
    wanted = tokens.view(1, 8, 4, 2, 4, 2, 24).mean((3, 5))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)
    assert not found.requires_grad
