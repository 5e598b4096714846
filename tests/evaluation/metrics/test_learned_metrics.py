import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Dinov2Config, Dinov2Model, VJEPA2Config, VJEPA2Model

from motiontune import compare
from motiontune.errors import InputError
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.evaluation.metrics.features import encoder_reader
from motiontune.evaluation.metrics.interface import Resources
from motiontune.evaluation.scoring import score_files
from motiontune.perception import encoders
from motiontune.perception.encoders import Dinov2, I3d, Vjepa2
from motiontune.perception.i3d import inception_i3d
from motiontune.randomness import rng
from motiontune.simulator.clips import draw_clip
from motiontune.video import Video, read_video, write_video
from motiontune.video.write import write_exact_frames

SMALL = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Small random models of the published classes, in the published layout."""
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(**SMALL, patch_size=56)).save_pretrained(folder / "dinov2-small")
    predictor = {f"pred_{name}": value for name, value in SMALL.items()}
    vjepa2 = VJEPA2Model(VJEPA2Config(**SMALL, **predictor, crop_size=64))
    vjepa2.save_pretrained(folder / "vjepa2-vitl-fpc64-256")
    return folder


def imagenet(frames):
    pixels = (frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(pixels).float().permute(0, 3, 1, 2)


@torch.no_grad()
def test_dinov2_features_are_class_tokens_whatever_the_batch(weights):
    frames = np.random.default_rng(0).integers(0, 256, (70, 224, 230, 3), np.uint8)
    model = Dinov2Model.from_pretrained(weights / "dinov2-small")
    expected = model(imagenet(frames[:, :, 3:227])).last_hidden_state[:, 0]
    encoder = Dinov2(weights, "cpu")
    short, long = encoder([encoder.crop(frames[:3]), encoder.crop(frames[3:])])
    assert (len(short), len(long)) == (3, 67)
    expected /= expected.norm(dim=1, keepdim=True)
    np.testing.assert_allclose(np.concatenate([short, long]), expected, atol=1e-5)


@torch.no_grad()
def test_vjepa2_distance_equals_a_direct_computation(weights, clip_files):
    model = VJEPA2Model.from_pretrained(weights / "vjepa2-vitl-fpc64-256")
    video, *clips = (
        model.get_vision_features(imagenet(np.delete(read_video(p).frames, 8, 0))[None]).mean(1)
        for p in clip_files
    )
    expected = 1 - torch.cosine_similarity(video.double(), torch.cat(clips).double()).max()
    scores = score_files(
        clip_files[:2], ["vjepa2"], reference=clip_files[1:], resources=Resources(weights, "cpu")
    )
    first, second = (values["vjepa2_distance"] for values in scores.videos.values())
    assert first == pytest.approx(expected.item(), rel=1e-3)
    assert second == pytest.approx(0, abs=1e-9)
    assert scores.sets["vjepa2_mmd"] is not None


def test_vjepa2_at_64_pixels_equals_a_model_made_for_that_size(weights, clip_files, tmp_path):
    larger = shutil.copytree(weights / "vjepa2-vitl-fpc64-256", tmp_path / "model")
    config = json.loads((larger / "config.json").read_text())
    (larger / "config.json").write_text(json.dumps({**config, "crop_size": 96}))

    def distances(folder):
        names, resources = ["vjepa2", "vjepa2_mmd_64"], Resources(folder, "cpu")
        return score_files(
            clip_files[:3], names, reference=clip_files[3:], resources=resources
        ).sets

    expected, found = distances(weights)["vjepa2_mmd"], distances(larger)
    assert found["vjepa2_mmd_64"] == pytest.approx(expected)
    assert found["vjepa2_mmd"] != pytest.approx(expected)


def test_a_blank_video_is_not_perfectly_consistent(weights, clip_files, tmp_path):
    write_video(Video(np.zeros((5, 64, 64, 3), np.uint8), 8), tmp_path / "blank.mp4")
    paths = [tmp_path / "blank.mp4", clip_files[0]]
    blank, real = score_files(paths, ["dinov2"], resources=Resources(weights)).videos.values()
    assert blank["dinov2_consistency"] is None
    assert 0 < real["dinov2_consistency"] < 1


def test_changed_weights_are_not_answered_from_the_cache(weights, clip_files, tmp_path):
    folder = shutil.copytree(weights / "dinov2-small", tmp_path / "model")
    before = score_files(clip_files[:1], ["dinov2"], resources=Resources(folder))
    Dinov2Model(Dinov2Config(**SMALL, patch_size=56)).save_pretrained(folder)
    after = score_files(clip_files[:1], ["dinov2"], resources=Resources(folder))
    assert after.videos != before.videos
    assert after.weights["dinov2"] != before.weights["dinov2"]


@pytest.mark.parametrize("fault", ["a tensor missing", "cut short", "another model"])
def test_faulty_weights_are_refused_and_never_filled_in_at_random(
    weights, clip_files, tmp_path, fault
):
    source = "vjepa2-vitl-fpc64-256" if fault == "another model" else "dinov2-small"
    file = shutil.copytree(weights / source, tmp_path / "model") / "model.safetensors"
    if fault == "a tensor missing":
        save_file({k: v.clone() for k, v in load_file(file).items() if "cls" not in k}, file)
    if fault == "cut short":
        file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="does not hold the weights of DINOv2"):
        score_files(clip_files[:1], ["dinov2"], resources=Resources(file.parent))


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("dinov2", "facebook/dinov2-small"),
        ("vjepa2", "facebook/vjepa2-vitl-fpc64-256"),
        ("fvd", "rgb_imagenet.pt"),
        ("cotracker3", "facebook/cotracker3"),
    ],
)
def test_missing_weights_are_named(clip_files, tmp_path, metric, name):
    with pytest.raises(InputError, match=name):
        score_files(clip_files, [metric], reference=clip_files, resources=Resources(tmp_path))


def test_fvd_runs_from_a_state_dictionary_of_the_published_size(clip_files, tmp_path, monkeypatch):
    torch.manual_seed(0)
    network = inception_i3d()
    assert sum(parameter.numel() for parameter in network.parameters()) == 12_697_264
    for parameter in network.parameters():
        if parameter.ndim == 5:
            torch.nn.init.kaiming_normal_(parameter)
    torch.save(network.state_dict(), tmp_path / "rgb_imagenet.pt")
    monkeypatch.setattr(I3d, "frames", 9)

    def fvd(paths):
        resources = Resources(tmp_path)
        return score_files(paths, ["fvd"], reference=clip_files[:2], resources=resources).sets

    assert fvd(clip_files[:2])["fvd"] == pytest.approx(0, abs=1e-6)
    other = fvd(clip_files[1:3])
    assert other["fvd"] > 0.01
    assert other["fvd_floor"] is other["fvd_matched"] is None


@pytest.mark.downloads
def test_real_dinov2_finds_a_changing_scene_less_consistent(tmp_path):
    scenes = [draw_clip(0, index).frames for index in range(3)]
    write_video(Video(scenes[0][:3], 8), tmp_path / "steady.mp4")
    write_video(Video(np.stack([frames[0] for frames in scenes]), 8), tmp_path / "changing.mp4")
    changing, steady = score_files(sorted(tmp_path.iterdir()), ["dinov2"]).videos.values()
    assert steady["dinov2_consistency"] > 0.9 > changing["dinov2_consistency"]


@pytest.mark.downloads
def test_real_vjepa2_puts_a_later_look_at_a_scene_nearer_than_another_scene(tmp_path, monkeypatch):
    published = Vjepa2.weights.locate()
    config = json.loads((published / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"crop_size": 64}))
    (tmp_path / "model.safetensors").symlink_to(published / "model.safetensors")
    monkeypatch.setattr(Vjepa2, "frames", 4)
    encoder = Vjepa2(tmp_path)
    scene, other = (draw_clip(0, index).frames for index in range(2))
    first, later, unlike = encoder([encoder.crop(x) for x in (scene[:-1], scene[1:], other)])
    assert first.shape == (1024,)
    assert 1 - first @ later < (1 - first @ unlike) / 2


@pytest.fixture
def loads(monkeypatch):
    """Each time that DINOv2 is loaded."""
    loads, load = [], Dinov2._load
    monkeypatch.setattr(Dinov2, "_load", lambda self: loads.append(1) or load(self))
    return loads


def test_a_comparison_loads_an_encoder_once(weights, loads, tmp_path):
    sides = [tmp_path / name for name in "abc"]
    for side, frames in zip(
        sides, rng(0, "sides").integers(256, size=(3, 2, 16, 16, 3), dtype="u1"), strict=True
    ):
        write_video(Video(frames, 8), side / "clip.mp4")
    compare(*sides, out=tmp_path / "out", metrics=["dinov2"], weights=weights)
    assert len(loads) == 1


def test_the_tries_of_an_edit_load_dinov2_once(weights, loads, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(weights))
    frames = np.zeros((4, 16, 16, 3), np.uint8)
    for _ in range(2):
        assert footage_gates(frames, frames, None, "go", reader=None, judge=None).subject.passed
    assert len(loads) == 1


@pytest.mark.parametrize("name", ["Dinov2", "Vjepa2"])
@pytest.mark.parametrize("count", [5, 70])
def test_features_of_streamed_frames_are_those_of_the_whole_video(weights, tmp_path, name, count):
    frames = np.random.default_rng(0).integers(0, 256, (count, 16, 24, 3), np.uint8)
    write_exact_frames(frames, 8, path := tmp_path / "a.mp4")
    reader = encoder_reader(name)(Resources(weights, "cpu"))
    meter, encoder = reader.meter(path), getattr(encoders, name)(weights, "cpu")
    wanted = [index for index in range(count) if meter.wants(index)]
    assert len(wanted) == min(count, encoder.frames or count)
    for index in wanted:
        meter.add(frames[index])
    (reading,), (whole,) = reader.finish([meter.result()]), encoder([encoder.crop(frames)])
    np.testing.assert_array_equal(reading["features"], whole)
