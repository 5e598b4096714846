"""The method's constants, and that `train` hands each of them to the step."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
import torch

import motiontune
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.dataset import WindowRequest, plan_dataset
from motiontune.data.examples import Examples
from motiontune.data.labellers import Labeller
from motiontune.files.cache import Cache
from motiontune.finetune.objective import FlowObjective
from motiontune.surgery import project
from motiontune.training.runs.history import read_history
from motiontune.workflows.study.settings import StudySettings
from motiontune.workflows.train.settings import TrainSettings

SHARED = {"rank": 8, "tap": 15, "track_weight": 0.1, "visibility_weight": 0.05}
SHARED |= {"weight_decay": 0.01, "steps": 1000, "blockwise": False, "detach_head": False}


def resolved(config, model):
    return TrainSettings.gather(config, {}).resolve(open_pretrained(model), None).model_dump()


def test_the_defaults_are_the_papers_but_keep_and_weigh_every_clip(configs_of_the_5b):
    ours = {"preset": "motion", "steps": 400, "early_stop": True}
    ours |= {"equal_domains": False, "require_tracks": False, "lr": 0.5 / 3072}
    assert resolved(None, configs_of_the_5b).items() >= (SHARED | ours).items()


@pytest.mark.parametrize(("preset", "bound"), [("portable", 0.25), ("full", 0)])
def test_only_portable_bounds_the_track_gradient(quick_train, preset, bound):
    with patch("motiontune.workflows.train.method.project", wraps=project) as surgery:
        run = quick_train(preset=preset, track_weight=1000)
    assert {call.kwargs["cap"] for call in surgery.call_args_list} == {bound or None}
    assert read_history(run)[-1]["gradient_ratio"] > 1, "the log has its size before the bound"


def test_the_papers_settings_are_as_published(configs_of_the_5b):
    method = {"preset": "full", "equal_domains": True, "require_tracks": True, "average": False}
    sizes = {"batch_size": 16, "micro_batch_size": 1, "frames": 17, "size": "480x832"}
    assert resolved("paper", configs_of_the_5b).items() >= (SHARED | method | sizes).items()
    study = StudySettings.gather("paper", train={}, compare={})
    sampling = {"frames": 17, "size": "480x832", "steps": 12, "guidance": 5}
    assert study.comparing.model_dump().items() >= sampling.items()
    assert (study.warm_steps, len(study.seeds)) == (10_000, 3)


def test_a_step_follows_its_settings(quick_train, monkeypatch):
    seen, losses = [], FlowObjective.losses

    def watched(self, batch, tape):
        first = {name: each.detach().clone() for name, each in self.shared.items()}
        seen.append((self, first, batch.names, losses(self, batch, tape)))
        return seen[-1][-1]

    monkeypatch.setattr(FlowObjective, "losses", watched)
    small = {"steps": 1, "frames": 5, "batch_size": 6, "heldout": 0, "average": False}
    weights = {"track_weight": 2, "visibility_weight": 3, "lr": 0.1, "weight_decay": 0.5}
    quick_train(preset="predict", equal_domains=True, **small, **weights)
    [(objective, first, names, found)] = seen

    expected = 2 * found.logs["track_loss"] + 3 * found.logs["visibility_loss"]
    assert found.auxiliary.item() == pytest.approx(expected.item())
    assert objective.surgery is None
    assert Counter(name.partition("/")[0] for name in names) == {"near": 3, "far": 3}
    # B starts at zero, so A has no gradient yet, and only the decoupled decay moves it.
    name = next(name for name in first if "lora_A" in name)
    torch.testing.assert_close(objective.shared[name], first[name] * (1 - 0.1 * 0.5))


def test_labels_and_latents_are_of_the_same_pixels(world_clips, wan21, tmp_path):
    pretrained, cache = open_pretrained(wan21), Cache(tmp_path)
    request = WindowRequest(pretrained.geometry, fps=8, max_frames=5, frames=5, size=(32, 32))
    window = plan_dataset(world_clips / "far", request, cache).require_usable()[0].windows[-1]
    copier = Labeller("copies", {}, lambda pixels: {"pixels": np.array(pixels)})
    examples = Examples(Pipeline(pretrained, torch.device("cpu")), cache, [copier])
    examples.prepare([window], [])
    labelled = examples.labels(window)["pixels"]
    assert torch.equal(
        examples.latents(window), encode(examples.pipeline.load_vae(), labelled[None])[0]
    )


def test_the_head_learns_where_tokens_move(tmp_path):
    motiontune.world(out=tmp_path / "clips", clips=48, motions=["out-and-back"])
    settings = {"preset": "predict", "track_weight": 2, "steps": 200, "previews": 0}
    motiontune.train(tmp_path / "clips", out=tmp_path / "run", **settings)
    last = read_history(tmp_path / "run")[-1]
    assert last["heldout_track_error"] < 0.7 * last["heldout_track_zero"]
