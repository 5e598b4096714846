"""What the reader of a page is expected to have: models, clips and earlier results, all tiny."""

import re
import shutil
from functools import partial
from pathlib import Path

import cv2
import pytest

import motiontune
from motiontune.evaluation.metrics import registry
from motiontune.tracks import signals

from ..backbone.test_single_file import single_file
from .examples import ROOT
from .following import Follower
from .shrinking import shrink

MODELS = {
    "wan5b": ["Wan-AI/Wan2.2-TI2V-5B-Diffusers", "MODEL"],
    "wan21": ["Wan-AI/Wan2.1-T2V-1.3B-Diffusers", "Wan-AI/Wan2.1-T2V-14B-Diffusers"],
    "a14b_text": ["Wan-AI/Wan2.2-T2V-A14B-Diffusers"],
    "a14b_image": ["Wan-AI/Wan2.2-I2V-A14B-Diffusers"],
    "bernini": ["ByteDance/Bernini-R-1.3B-Diffusers"],
}
"""Each stands in a folder of the published name, which is found before Hugging Face is asked."""

INPUTS = {
    "world_clips": ["clips", "CLIPS", "videos", "videos/old", "videos/new"],
    "study_clips": ["recipes/study/clips"],
    "short_clip": ["clip.mp4"],
    "picture": ["first.png"],
    "trained": ["run", "RUN", "RUN_A", "RUN_B"],
    "lora": ["other.safetensors", "other-tool.safetensors"],
    "experts_lora": ["motion_high.safetensors", "motion_low.safetensors"],
    "experts_files": ["wan2.2_t2v_high_noise_14B_fp16.safetensors"],
    "comparison": ["DIR"],
    "scores": ["scores.csv"],
}
"""A fixture is copied to a name when an example reads it, unless an earlier one has written it."""


def provide(request, name):
    """Make the input that `name` is, or lies in."""
    known = {Path(each): fixture for fixture, names in INPUTS.items() for each in names}
    path = next((each for each in (Path(name), *Path(name).parents) if each in known), None)
    if path is None or path.exists():
        return
    source = request.getfixturevalue(known[path])
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, tuple):  # two experts' files, which go together
        for file, noise in zip(source, ("high", "low"), strict=True):
            shutil.copy(file, re.sub("high|low", noise, name))
    else:
        (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


@pytest.fixture
def follow(request, encoders, tmp_path, monkeypatch):
    """Runs the examples of a page, in a folder of their own and with no network."""
    folder = tmp_path / "clone"
    for name in "recipes", "examples":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("clips"))
    for fixture, names in MODELS.items():
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).symlink_to(request.getfixturevalue(fixture))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(encoders))
    for name in "socket.getaddrinfo", "socket.socket.connect":
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("An example used the network."))
    published = {(24, 4, True): MODELS["a14b_text"][0]}
    monkeypatch.setattr("motiontune.backbone.wan.single_file._PIPELINES", published)
    language = "motiontune.perception.language.VisionLanguageModel"
    monkeypatch.setattr(f"{language}.checked", lambda self: self)
    monkeypatch.setattr(f"{language}.ask", lambda *_, **__: "a block slides")
    shrink(monkeypatch, tmp_path)

    yield Follower(partial(provide, request)).follow
    for module in signals, registry:
        module._registry.cache_clear()


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    return tmp_path_factory.mktemp("stock")


@pytest.fixture(scope="session")
def encoders(stock):
    import torch
    from transformers import Dinov2Config, Dinov2Model, VJEPA2Config, VJEPA2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    predictor = {f"pred_{name}": value for name, value in sizes.items()}
    Dinov2Model(Dinov2Config(**sizes, patch_size=56)).save_pretrained(stock / "dinov2-small")
    vjepa2 = VJEPA2Model(VJEPA2Config(**sizes, **predictor, crop_size=64))
    vjepa2.save_pretrained(stock / "vjepa2-vitl-fpc64-256")
    return stock


@pytest.fixture(scope="session")
def study_clips(stock):
    for seed, part in enumerate(["training", "reference"]):
        motiontune.world(out=stock / "study" / part, clips=4, seed=seed)
    return stock / "study"


@pytest.fixture(scope="session")
def short_clip(world_clips):
    return world_clips / "near/0.mp4"


@pytest.fixture(scope="session")
def picture(stock, short_clip):
    cv2.imwrite(stock / "first.png", motiontune.read_video(short_clip).frames[0])
    return stock / "first.png"


@pytest.fixture(scope="session")
def trained(stock, world_clips, wan5b):
    motiontune.train(world_clips, out=stock / "run", model=wan5b, steps=2)
    return stock / "run"


@pytest.fixture(scope="session")
def lora(stock, trained):
    motiontune.export(trained, out=stock / "lora.safetensors")
    return stock / "lora.safetensors"


@pytest.fixture(scope="session")
def experts_lora(stock, world_clips, a14b_text):
    motiontune.train(world_clips, out=stock / "experts", model=a14b_text, steps=2)
    motiontune.export(stock / "experts", out=stock / "two.safetensors")
    return stock / "two_high.safetensors", stock / "two_low.safetensors"


@pytest.fixture(scope="session")
def experts_files(stock, a14b_text):
    parts = "transformer", "transformer_2"
    return tuple(single_file(a14b_text / part, stock / f"{part}.safetensors") for part in parts)


@pytest.fixture(scope="session")
def comparison(stock, trained):
    motiontune.compare("base", trained, out=stock / "comparison", steps=2, max_clips=2)
    return stock / "comparison"


@pytest.fixture(scope="session")
def scores(stock, comparison):
    table = (comparison / "scores.csv").read_text()
    (stock / "scores.csv").write_text(table.replace("\nbase,", "\nNAME,"))
    return stock / "scores.csv"
