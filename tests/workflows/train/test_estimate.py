"""The estimate counts what a run really does."""

import json
from unittest.mock import patch

import pytest
import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel
from torch.utils.flop_counter import FlopCounterMode

import motiontune
from motiontune.backbone.wan import forward
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.cli.main import run as command
from motiontune.training.memory.arithmetic import Passes, forward_work, training_work, vae_work
from motiontune.workflows.train.previews import Previews

SMALL = {"frames": 5, "size": "32x32", "batch_size": 2, "checkpointed_blocks": 0}


def counted(work):
    with FlopCounterMode(display=False) as counter:
        result = work()
    return counter.get_total_flops(), result


def test_a_pass_of_the_5b_costs_what_torch_counts(configs_of_the_5b):
    config = json.loads((configs_of_the_5b / "transformer/config.json").read_text())
    sizes = open_pretrained(configs_of_the_5b).dimensions
    with torch.device("meta"):
        model = WanTransformer3DModel.from_config(config | {"num_layers": 1}).requires_grad_(False)
        latents = torch.empty(1, 48, 5, 30, 52, requires_grad=True)
        ahead, output = counted(lambda: model(latents, torch.empty(1), torch.empty(1, 1, 4096)))
        back, _ = counted(output.sample.sum().backward)
    assert forward_work(sizes, 1950).flops == pytest.approx(30 * ahead, rel=0.01)
    # Torch's reference attention has four products in its backward pass, and a fused one five.
    trained = training_work(sizes, 1950, 0, Passes()).flops
    assert trained == pytest.approx(30 * (ahead + back), rel=0.025)


def test_the_vaes_work_on_a_larger_video_is_what_torch_counts(wan5b):
    with torch.device("meta"):
        vae = AutoencoderKLWan.from_config(AutoencoderKLWan.load_config(wan5b / "vae"))
        encoding, encoded = counted(lambda: vae.encode(torch.empty(1, 3, 13, 64, 96)))
        decoding, _ = counted(lambda: vae.decode(encoded.latent_dist.mode()))
    found = [work.flops for work in vae_work(open_pretrained(wan5b), 13, (64, 96))]
    assert found == pytest.approx([encoding, decoding], rel=0.01)


def test_a_presets_extra_passes_are_counted(world_clips, wan21):
    def training(preset):
        settings = {"model": wan21, "preset": preset, "steps": 3, **SMALL}
        plan = motiontune.train(world_clips, out="-", dry_run=True, **settings)
        return plan.parts["training"].flops

    frozen = 6 * forward_work(open_pretrained(wan21).dimensions, 8).flops
    assert training("steady") == pytest.approx(training("flow") + frozen)
    assert training("motion") == pytest.approx(training("flow") + frozen)


@pytest.mark.parametrize(("preset", "model"), [("flow", "a14b_text"), ("full", "wan21")])
def test_a_run_makes_the_passes_that_its_estimate_counts(
    world_clips, tmp_path, request, preset, model
):
    """That is, besides those of its steps, which are one forward pass for each sample."""
    model, passes = request.getfixturevalue(model), []
    settings = {"out": tmp_path, "model": model, "preset": preset, "steps": 2, "previews": 0}
    settings |= {"heldout": 3, "evaluated_clips": 2, **SMALL}

    def run_block(block, h, *rest, real=forward.run_block, **options):
        passes.append(len(h))
        return real(block, h, *rest, **options)

    plan = motiontune.train(world_clips, dry_run=True, **settings)
    with patch.object(forward, "run_block", run_block):
        motiontune.train(world_clips, **settings)
    sizes = open_pretrained(model).dimensions
    evaluated = plan.parts["evaluation"].flops / forward_work(sizes, 8).flops
    assert sum(passes) / sizes.blocks == pytest.approx(2 * 2 + evaluated)


def test_a_run_makes_the_previews_that_its_estimate_counts(
    world_clips, wan21, tmp_path, monkeypatch
):
    def previews(steps):
        return motiontune.train(world_clips, dry_run=True, steps=steps, **settings).parts[
            "previews"
        ]

    monkeypatch.setattr("motiontune.workflows.train.previews._SHARE", 5)
    settings = {"out": tmp_path, "model": wan21, "preset": "flow", "previews": 1, **SMALL}
    one_video = previews(1).flops / 2  # of the base model, and after the only step
    expected = previews(10).flops / one_video - 1
    with patch.object(Previews, "update") as update:
        motiontune.train(world_clips, steps=10, **settings)
    assert 1 < update.call_count == round(expected) < 10
    update.assert_called_with("step 10")


def test_the_command_gives_the_parts_and_their_sum(world_clips, wan21, capsys):
    given = ["train", str(world_clips), "--out", "-", "--model", str(wan21), "--dry-run"]
    assert command([*given, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert list(found["parts"]) == ["training", "evaluation", "previews", "encoding"]
    for unit in ("flops", "seconds"):
        each = [part[unit] for part in found["parts"].values()]
        assert min(each) > 0 and found[unit] == pytest.approx(sum(each))
