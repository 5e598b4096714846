import json
import shutil

import pytest

import motiontune


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_the_cpu(tmp_path_factory):
    """Tolerances are those of fp32, so a machine's accelerator is used only where a test asks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTIONTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MOTIONTUNE_DEVICE", "cpu")
        yield


@pytest.fixture(autouse=True)
def the_gpu_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("MOTIONTUNE_DEVICE", "cuda")


def save_random_wan(folder, like_5b):
    """A tiny pipeline with random weights, laid out and strided as the real one is."""
    import torch
    from diffusers import (
        AutoencoderKLWan,
        UniPCMultistepScheduler,
        WanPipeline,
        WanTransformer3DModel,
    )
    from transformers import AutoTokenizer, UMT5Config, UMT5EncoderModel

    torch.manual_seed(int(like_5b))
    tokenizer = AutoTokenizer.from_pretrained(motiontune.builtin_model() / "tokenizer")
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    patched = {"is_residual": True, "patch_size": 2, "in_channels": 12, "out_channels": 12}
    WanPipeline(
        tokenizer=tokenizer,
        text_encoder=UMT5EncoderModel(UMT5Config(vocab_size=len(tokenizer), **sizes)),
        vae=AutoencoderKLWan(
            base_dim=4,
            z_dim=4,
            dim_mult=[1, 1, 1, 1],
            num_res_blocks=1,
            latents_mean=[0.1, -0.2, 0.3, 0.0],
            latents_std=[0.5, 1.5, 0.8, 1.2],
            **({**patched, "scale_factor_spatial": 16} if like_5b else {}),
        ),
        scheduler=UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5 if like_5b else 3
        ),
        transformer=WanTransformer3DModel(
            num_attention_heads=2,
            attention_head_dim=12,
            in_channels=4,
            out_channels=4,
            text_dim=16,
            freq_dim=16,
            ffn_dim=40,
            num_layers=4,
        ),
        expand_timesteps=like_5b,
    ).save_pretrained(folder)
    defaults = '{"frames": 9, "height": 64, "width": 64, "fps": 8, "steps": 3}'
    (folder / "motiontune.json").write_text(defaults)
    return folder


@pytest.fixture(scope="session")
def wan21(tmp_path_factory):
    return save_random_wan(tmp_path_factory.mktemp("wan21"), like_5b=False)


@pytest.fixture(scope="session")
def wan5b(tmp_path_factory):
    return save_random_wan(tmp_path_factory.mktemp("wan5b"), like_5b=True)


@pytest.fixture(scope="session")
def bernini(wan21, tmp_path_factory):
    """As published: Wan 2.1's sub-folders, under a config.json and no model_index.json."""
    folder = shutil.copytree(wan21, tmp_path_factory.mktemp("bernini"), dirs_exist_ok=True)
    (folder / "model_index.json").unlink()
    config = {"model_type": "bernini_renderer", "skip_transformer_2": True, "shift": 3.0}
    (folder / "config.json").write_text(json.dumps({**config, "switch_dit_boundary": 0}))
    return folder


def save_random_a14b(folder, wan21, for_images):
    """Two random experts on Wan 2.1's other parts, as in the real one."""
    import torch
    from diffusers import WanImageToVideoPipeline, WanPipeline, WanTransformer3DModel

    torch.manual_seed(2)
    parts = WanPipeline.from_pretrained(wan21).components
    config = {**parts["transformer"].config, "in_channels": 12 if for_images else 4}
    for part in ("transformer", "transformer_2"):
        parts[part] = WanTransformer3DModel.from_config(config)
    kind, boundary = (WanImageToVideoPipeline, 0.9) if for_images else (WanPipeline, 0.875)
    kind(**parts, boundary_ratio=boundary).save_pretrained(folder)
    defaults = '{"frames": 5, "height": 32, "width": 32, "fps": 8, "steps": 5}'
    (folder / "motiontune.json").write_text(defaults)
    return folder


@pytest.fixture(scope="session")
def a14b_text(wan21, tmp_path_factory):
    return save_random_a14b(tmp_path_factory.mktemp("a14b_text"), wan21, for_images=False)


@pytest.fixture(scope="session")
def a14b_image(wan21, tmp_path_factory):
    return save_random_a14b(tmp_path_factory.mktemp("a14b_image"), wan21, for_images=True)


@pytest.fixture(params=["wan21", "wan5b"])
def any_wan(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def world_clips(tmp_path_factory):
    """Six captioned clips in two domains. Tests that change them take `own_clips`."""
    from motiontune.simulator.clips import draw_clip

    folder = tmp_path_factory.mktemp("clips")
    for index in range(6):
        clip = draw_clip(7, index)
        path = folder / ("near" if index < 4 else "far") / f"{index}.mp4"
        motiontune.write_video(motiontune.Video(clip.frames, 8), path)
        path.with_suffix(".txt").write_text(clip.caption)
    return folder


@pytest.fixture
def own_clips(world_clips, tmp_path):
    return shutil.copytree(world_clips, tmp_path / "clips")


@pytest.fixture
def quick_train(world_clips, wan21, tmp_path):
    """`train` for a moment on a tiny model, into a folder of the given name."""

    def train(name="run", clips=world_clips, **settings):
        quick = {"model": wan21, "steps": 2, "batch_size": 2, "previews": 0, "warmup_steps": 0}
        motiontune.train(clips, out=tmp_path / name, **{**quick, **settings})
        return tmp_path / name

    return train
