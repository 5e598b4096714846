"""What each loss of `train-editor` is taken on, against the same put together from pixels."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers import UniPCMultistepScheduler

import motiontune
from motiontune.backbone.conditions import Conditions
from motiontune.backbone.wan.autoencoder import decode_with_gradient, encode
from motiontune.data.dataset import WindowRequest
from motiontune.data.examples import Examples
from motiontune.data.pairs import read_pairs
from motiontune.editing.checks import CANDIDATE_GATES
from motiontune.editing.demonstrations import with_generated
from motiontune.editing.editor import Editor, EditorConfig
from motiontune.editing.losses import action_loss, appearance, preservation_loss
from motiontune.editing.objectives import AdapterObjective, AnchorObjective, Curriculum, Draw
from motiontune.editing.pair_cache import PairCache
from motiontune.files.cache import Cache
from motiontune.perception.behaviour import describe
from motiontune.perception.readers import open_reader

GATE = 0.8
"""The first three of the model's five steps."""


@pytest.fixture(scope="module")
def job(pipeline, sampling, tmp_path_factory):
    """One pair of unrelated noise, a generated demonstration for it, and an editor that acts."""
    folder, pretrained = tmp_path_factory.mktemp("pair"), pipeline.pretrained
    *clips, generated = np.random.default_rng(0).integers(0, 256, (4, 5, 2, 2, 3), np.uint8)
    for name, clip in zip(("source", "target", "demo"), clips, strict=True):
        # Each frame is near the first, or it would be taken for a cut.
        frames = (0.9 * clip[:1] + 0.1 * clip).astype(np.uint8).repeat(16, 1).repeat(16, 2)
        motiontune.write_video(motiontune.Video(frames, 8), folder / f"{name}.mp4")
    rows = "source,target,demo,instruction\nsource.mp4,target.mp4,demo.mp4,go left\n"
    (folder / "pairs.csv").write_text(rows)
    request = WindowRequest(pretrained.geometry, fps=8, max_frames=5, frames=5, size=(32, 32))
    [pair] = read_pairs(folder / "pairs.csv", request, Cache(folder))

    reader = open_reader("small", 5, (32, 32), torch.device("cpu"))
    pair_cache = PairCache(Examples(pipeline, Cache(folder)), reader, "")
    read = {"reader": "small", "reader_frames": 16, "reader_side": 64, "reader_weights": ""}
    config = EditorConfig(**read, gate=GATE, rank=4, centred=True, anchored=True)
    editor = Editor(config, torch.eye(24)[:, :5].contiguous(), pretrained)
    torch.manual_seed(0)
    for name, parameter in editor.named_parameters():
        if ".up." in name:
            torch.nn.init.normal_(parameter, std=10)
    shown = pair_cache.read_demonstration(generated)
    curriculum = Curriculum(2, 3, True, {pair.name: lambda: shown}, checkpointed=False)
    return SimpleNamespace(
        pair=pair,
        editor=editor,
        pair_cache=pair_cache,
        generated=generated,
        shuffled=torch.tensor(shown["features"][2:3]).float(),
        read=lambda frames: reader(np.ascontiguousarray(frames[None])).half().float(),
        objective=AdapterObjective(editor, pair_cache, [pair], 0, sampling, curriculum),
    )


def steer(job, pairs, shown):
    return job.editor.steer(job.pair_cache.conditions(pairs), job.pair_cache.contexts(pairs), shown)


def test_a_micro_batch_holds_no_more_pairs_than_it_is_allowed(job):
    assert list(job.pair_cache.by_shape([job.pair] * 3)) == [[0, 1, 2]]
    capped = replace(job.pair_cache, micro_batch_size=2)
    assert list(capped.by_shape([job.pair] * 3)) == [[0, 1], [2]]


@torch.no_grad()
def test_the_anchor_learns_from_the_demonstration_its_controls_and_the_target(job, monkeypatch):
    seen, losses = [], job.editor.anchors.losses
    monkeypatch.setattr(job.editor.anchors, "losses", lambda *x: seen.append(x) or losses(*x))
    AnchorObjective(job.editor, job.pair_cache, [job.pair], 0).losses(
        Draw([job.pair], [0], 0), None
    )
    [(clip, partner, controls, _)], demo = seen, job.pair.demo.read()
    assert len(controls) == 3
    found = clip, partner, controls[0], controls[2]
    wanted = demo, job.pair.target.read(), demo[::-1], demo[[2] * 5]
    for features, frames in zip(found, wanted, strict=True):
        torch.testing.assert_close(features, job.read(frames) @ job.editor.axes)


@torch.no_grad()
def test_the_warm_up_is_flow_matching_on_the_target_inside_the_gate(job, pipeline, monkeypatch):
    seen, predict = [], Conditions.predict
    monkeypatch.setattr(Conditions, "predict", lambda *x, **_: seen.append(x) or predict(*x))
    draw = Draw([job.pair] * 24, list(range(24)), 0)
    found = job.objective.flow_losses(draw).primary
    [(*_, sigma)] = seen
    assert GATE <= sigma.min() < GATE + 0.05

    clean = encode(pipeline.load_vae(), job.pair.target.read()[None])
    noise, level = draw.noise(clean.shape[1:], clean.device), sigma.view(-1, 1, 1, 1, 1)
    steered = steer(job, draw.pairs, torch.cat([job.read(job.pair.demo.read())] * 24))
    noisy = (1 - level) * clean + level * noise
    predicted = predict(steered, pipeline.load_transformer(), noisy, sigma).velocity
    torch.testing.assert_close(found, (predicted - (noise - clean)).square().mean())


@torch.no_grad()
def test_behaviour_is_read_from_the_clean_prediction_of_the_adapters_own_rollout(
    job, pipeline, sampling
):
    draw, source = Draw([job.pair], [0], 0), job.pair.source.read()
    found = job.objective.behaviour_losses(draw, 2)

    sigma = torch.tensor([[pipeline.sigmas(5)[2]]])
    steered = steer(job, [job.pair], job.read(job.generated))
    noise = draw.noise(steered.sources[0].shape[1:], pipeline.device)
    noisy = pipeline.denoise(noise, steered, sampling, span=slice(2))
    clean = noisy - sigma * steered.predict(pipeline.load_transformer(), noisy, sigma).velocity
    video = decode_with_gradient(pipeline.load_vae(), clean)
    rivals = [*map(job.read, (job.generated, source, job.generated[::-1])), job.shuffled]
    action = action_loss(describe(job.pair_cache.reader(video)), describe(torch.cat(rivals))[None])
    kept = preservation_loss(appearance(video), appearance(torch.tensor(source[None])))
    assert found.primary.item() == pytest.approx(action.item(), rel=1e-5)
    assert found.auxiliary.item() == pytest.approx(kept.item(), rel=1e-5)


def test_behaviour_follows_the_warm_up_at_every_step_within_the_gate(job, monkeypatch):
    monkeypatch.setattr(job.objective, "flow_losses", lambda *_: "flow")
    monkeypatch.setattr(job.objective, "behaviour_losses", lambda _, stop, tape: stop)
    taken = [job.objective.losses(Draw([job.pair], [number], 0), None) for number in range(60)]
    assert taken[:6] == ["flow"] * 6
    assert set(taken[6:]) == {0, 1, 2}


def test_only_the_adapters_learn_and_preservation_is_projected_and_capped(job, pipeline):
    assert not any(each.requires_grad for each in pipeline.load_transformer().parameters())
    assert set(job.objective.parameters.values()) == set(job.editor.adapters.parameters())
    kept = job.objective.surgery(torch.tensor([-5.0, 3.0]), torch.tensor([4.0, 0.0]))
    assert kept.tolist() == pytest.approx([0, 1])


def test_three_demonstrations_are_real_for_each_that_is_generated():
    assert len(with_generated(range(1508))) == 1508 / 4


def test_the_papers_gate_is_the_first_8_of_berninis_40_steps():
    scheduler = UniPCMultistepScheduler(use_flow_sigmas=True, flow_shift=5)
    scheduler.set_timesteps(40)
    assert (scheduler.sigmas >= CANDIDATE_GATES[0]).sum() == 8
