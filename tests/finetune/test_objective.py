"""The step's gradient, against the method written the naive way on stock diffusers and PEFT."""

import copy
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from diffusers import WanPipeline
from torch.nn import functional as F

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.lora.layers import LAYERS, Lora, target_layers, with_lora
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.data.batches import Batch
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.motion import MotionTerm, motion_target
from motiontune.finetune.objective import FlowObjective, Term, blockwise_projection, predict
from motiontune.finetune.steadiness import SteadyTerm
from motiontune.surgery import project
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.terms import TrackTerm
from motiontune.training.step import step_gradient
from motiontune.workflows.train.presets import PRESETS

TINY = Dimensions(blocks=4, width=24, ffn_width=40, heads=2)


def random_batch(seed, from_image=False):
    torch.manual_seed(seed)
    sigma = torch.rand(1, 1).repeat(1, 3)
    sigma[:, 0] *= not from_image
    confidence = torch.rand(1, 2, 2, 3) * (torch.rand(1, 2, 2, 3) > 0.3)
    labels = {
        "displacement": torch.randn(1, 2, 2, 3, 2),
        "confidence": confidence * (0.05 if seed == 2 else 1),  # below the floor of 1 on Σ c
        "valid": torch.tensor([True]),
    }
    latents, noise = torch.randn(2, 1, 4, 3, 4, 6)
    conditions = Conditions([torch.randn(3 + seed, 16)])
    return Batch([f"clip {seed}"], latents, noise, sigma, conditions, labels)


def joined(clips):
    tensors = (torch.cat([getattr(c, x) for c in clips]) for x in ("latents", "noise", "sigma"))
    conditions = Conditions([c.conditions.texts[0] for c in clips])
    labels = {name: torch.cat([c.labels[name] for c in clips]) for name in clips[0].labels}
    return Batch([c.names[0] for c in clips], *tensors, conditions, labels)


def padded_text(batch):
    [text] = batch.conditions.texts
    return F.pad(text, (0, 0, 0, 512 - len(text)))[None]


def trained_adapter(preset):
    torch.manual_seed(0)
    modules = {"head": Head(24)} if preset.track_loss else {}
    if preset.feedback:
        modules["feedback"] = Feedback(24)
    lora = Lora.fresh(TINY, target_layers(TINY, feed_forward=False), 2, 0, None)
    adapter = Adapter(lora, modules, after=2)
    for parameter in adapter.parameters.values():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return adapter


def track_terms(adapter, detached=False):
    head = adapter.modules.get("head")
    return [TrackTerm(head, 0.10, 0.05, detached=detached)] if head else []


def our_gradient(model, adapter, batches, terms, surgery=None, checkpoints=0):
    samples = SimpleNamespace(batches=lambda numbers: batches)
    count = sum(len(batch.names) for batch in batches)
    with with_lora(model.requires_grad_(False), adapter.lora):
        return step_gradient(
            FlowObjective(model, adapter, samples, terms, surgery), range(count), checkpoints
        )


def load_into(pipeline, adapter):
    """PEFT's copy of the LoRA's factors."""
    model = pipeline.transformer
    pipeline.load_lora_weights({k: v.detach() for k, v in adapter.lora.parameters.items()}, "a")
    return [
        model.blocks[block].get_submodule(f"{LAYERS[name]}.lora_{x}.a").weight.requires_grad_()
        for block, name in adapter.lora.factors
        for x in "AB"
    ]


def naive_gradient(pipeline, adapter, batches, surgery, groups=1):
    """Two backward passes for each micro-batch, with every equation spelled out."""
    model, phi = pipeline.transformer, copy.deepcopy(adapter.private)
    theta, tapped = load_into(pipeline, adapter), []

    def normed(h, module):
        return F.layer_norm(h, (24,), phi[f"{module}.norm.weight"], phi[f"{module}.norm.bias"])

    def tap(_, __, h):
        if "feedback" in adapter.modules:
            code = F.silu(normed(h, "feedback") @ phi["feedback.down"].T)
            h = h + phi["feedback.gate"].tanh() * code @ phi["feedback.up"].T
        tapped.append(h)
        return h

    def gradient(loss):
        parts = torch.autograd.grad(
            loss, [*theta, *phi.values()], retain_graph=True, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])

    model.blocks[1].register_forward_hook(tap)
    total, conflicts, shared = 0, [], sum(factor.numel() for factor in theta)
    for batch in batches:
        sigma = batch.sigma.view(3, 1, 1)
        text = padded_text(batch)
        noised = (1 - sigma) * batch.latents + sigma * batch.noise
        velocity = model(noised, 1000 * batch.sigma.repeat_interleave(6, dim=1), text).sample
        errors = (velocity - (batch.noise - batch.latents))[:, :, batch.sigma[0] > 0]
        g_f = gradient(errors.square().mean())
        g_s = torch.zeros_like(g_f)
        if "head" in adapter.modules:
            out = normed(tapped[-1][0, :12], "head") @ phi["head.weight"].T + phi["head.bias"]
            c, d = batch.labels["confidence"].flatten(), batch.labels["displacement"].view(12, 2)
            track = (c * (out[:, :2] - d).square().sum(1)).sum() / max(1, c.sum())
            w, seen = torch.where(c > 0, c, 0.02), out[:, 2].sigmoid()
            visibility = -(w * torch.where(c > 0, seen, 1 - seen).log()).sum() / max(1, w.sum())
            g_s = gradient(0.10 * track + 0.05 * visibility)
        conflicts.append(float(g_f[:shared] @ g_s[:shared] < 0))
        for f, s in zip(g_f[:shared].chunk(groups), g_s[:shared].chunk(groups), strict=True):
            if surgery and f @ s < 0:
                s -= (f @ s) / (f @ f) * f
        total = total + (g_f + g_s) / len(batches)
    return total, sum(conflicts) / len(batches)


@pytest.mark.parametrize("name", ["flow", "predict", "feedback", "full", "portable"])
def test_the_gradient_equals_the_naive_one_with_and_without_checkpointing(wan5b, name):
    preset, pipeline = PRESETS[name], WanPipeline.from_pretrained(wan5b)
    adapter = trained_adapter(preset)
    how = track_terms(adapter), project if preset.surgery else None
    batches = [random_batch(seed, from_image=seed % 2) for seed in range(6)]
    ours = [our_gradient(pipeline.transformer, adapter, batches, *how, n) for n in (0, 1, 3, 4)]
    expected, conflict = naive_gradient(pipeline, adapter, batches, preset.surgery)
    for gradient in ours:
        torch.testing.assert_close(gradient.flat, expected, atol=1e-6, rtol=1e-4)
    if preset.surgery:
        assert 0 < conflict < 1, "the batches must meet both sides of the condition"
        assert ours[0].logs["conflict"] == pytest.approx(conflict)


def naive_steady_loss(model, batch):
    noised, text, velocity = batch.noised(), padded_text(batch), naive_velocity(model, batch)[0]
    errors, true = [], (batch.noise - batch.latents)[0]
    for k, level in enumerate(batch.sigma[0]):
        alone = model(noised[:, :, [k]], 1000 * level[None], text).sample[0, :, 0].detach()
        errors.append((velocity[:, k] - (1.3 * true[:, k] - 0.3 * alone)) * (level > 0))
    flow = sum(error.square().mean() for error in errors) / (batch.sigma > 0).sum()
    changes = [(1 + (b - a).square().mean(0) / 0.01).log().mean() for a, b in pairwise(errors)]
    return flow + 3 * sum(changes) / len(changes)


@pytest.mark.parametrize("from_image", [False, True])
def test_the_steady_gradient_equals_the_naive_one(wan5b, from_image):
    pipeline, adapter = WanPipeline.from_pretrained(wan5b), trained_adapter(PRESETS["flow"])
    one, two = random_batch(0, from_image), random_batch(1)
    both = joined([one, two])
    how = [SteadyTerm()], None
    ours = [our_gradient(pipeline.transformer, adapter, [both], *how, n).flat for n in (0, 4)]
    theta = load_into(pipeline, adapter)
    loss = sum(naive_steady_loss(pipeline.transformer, batch) for batch in (one, two)) / 2
    expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss, theta)])
    for gradient in ours:
        torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


def test_on_a_still_the_steady_gradient_points_as_the_flow_gradient_does(wan21):
    model, adapter = (
        WanPipeline.from_pretrained(wan21).transformer,
        trained_adapter(PRESETS["flow"]),
    )
    clip = random_batch(0)
    first = clip.latents[:, :, :1], clip.noise[:, :, :1], clip.sigma[:, :1]
    still = Batch(clip.names, *first, clip.conditions, {})
    flow, steady = (
        our_gradient(model, adapter, [still], terms).flat for terms in ([], [SteadyTerm()])
    )
    torch.testing.assert_close(steady, 1.3 * flow, atol=1e-6, rtol=1e-4)


def naive_motion_loss(model, batch, frozen):
    """Cell by cell, with the mask's cells either moving or still."""
    velocity = naive_velocity(model, batch)[0]
    own, moving = (batch.noise - batch.latents)[0], batch.labels["moving"][0].bool()
    target = own.clone()
    for k, y, x in (~moving).nonzero().tolist():
        still = [j for j in (1, 2) if not moving[j, y, x]] if k else [0]
        target[:, k, y, x] += (frozen - own)[:, still, y, x].mean(1)
    if batch.labels["camera_moves"]:
        target = own
    if batch.labels["preserving"]:
        target = frozen
    return (velocity - target)[:, batch.sigma[0] > 0].square().mean()


def naive_velocity(model, batch):
    noised = torch.lerp(batch.latents, batch.noise, batch.sigma.view(3, 1, 1))
    return model(noised, 1000 * batch.sigma.repeat_interleave(6, dim=1), padded_text(batch)).sample


def motion_batch(seed, camera_moves=False, preserving=False):
    batch = random_batch(seed, from_image=seed % 2)
    facts = {"camera_moves": camera_moves, "preserving": preserving}
    labels = {name: torch.tensor([fact]) for name, fact in facts.items()}
    return replace(batch, labels={"moving": (torch.rand(1, 3, 4, 6) < 0.4).float(), **labels})


def test_the_motion_gradient_equals_the_naive_one(wan5b):
    pipeline, adapter = WanPipeline.from_pretrained(wan5b), trained_adapter(PRESETS["motion"])
    model = pipeline.transformer
    clips = [*map(motion_batch, (0, 1)), motion_batch(2, True), motion_batch(3, True, True)]
    how = [joined(clips)], [MotionTerm()], None
    ours = [our_gradient(model, adapter, *how, n).flat for n in (0, 4)]
    frozen = [naive_velocity(model, clip)[0].detach() for clip in clips]
    theta = load_into(pipeline, adapter)
    loss = sum(naive_motion_loss(model, *pair) for pair in zip(clips, frozen, strict=True)) / 4
    expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss, theta)])
    for gradient in ours:
        torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


def test_the_motion_target_teaches_nothing_of_a_look_that_the_frozen_model_gets_wrong():
    torch.manual_seed(0)
    frozen, as_picture, as_video = torch.randn(3, 2, 4, 5, 3, 3)
    room = torch.cat([as_picture[:, :, :1], as_video[:, :, :1].expand(-1, -1, 4, -1, -1)], dim=2)
    moving = (torch.rand(2, 1, 5, 3, 3) < 0.3).float()
    own = frozen + room + moving * torch.randn_like(frozen)
    expected = torch.where(moving.bool(), own, frozen)
    torch.testing.assert_close(motion_target(own, frozen, moving), expected)


def test_a_preserving_sample_holds_the_lora_to_its_warm_start(wan5b):
    model = WanPipeline.from_pretrained(wan5b).transformer
    adapter, batches = trained_adapter(PRESETS["motion"]), [motion_batch(0, preserving=True)]
    warm, bare = (
        our_gradient(model, adapter, batches, [MotionTerm(start)]).flat.norm()
        for start in (copy.deepcopy(adapter.lora), None)
    )
    assert warm < 1e-4 * bare


class Preservation(Term):
    """A term that needs a pass of the frozen model, and a second pass that trains."""

    def __init__(self, other):
        self.other = other

    def prepare(self, model, batch):
        with with_lora(model, None):
            return {"frozen": predict(model, self.other, None)[0].velocity}

    def apply(self, losses, trained, prepared):
        velocity = predict(trained.model, self.other, None, trained.tape)[0].velocity
        losses.primary = 2 * losses.primary + (velocity - prepared["frozen"]).square().mean()


def test_a_term_may_reweight_the_primary_loss_and_make_passes_of_its_own(wan21):
    pipeline, adapter = WanPipeline.from_pretrained(wan21), trained_adapter(PRESETS["flow"])
    model, batch, other = pipeline.transformer, random_batch(0), random_batch(1)
    terms = [Preservation(other)]
    ours = [our_gradient(model, adapter, [batch], terms, None, n).flat for n in (0, 2, 4)]

    def velocity(batch):
        return model(batch.noised(), 1000 * batch.sigma[:, 0], padded_text(batch)).sample

    frozen = velocity(other).detach()
    theta = load_into(pipeline, adapter)
    flow = F.mse_loss(velocity(batch), batch.noise - batch.latents)
    parts = torch.autograd.grad(2 * flow + F.mse_loss(velocity(other), frozen), theta)
    expected = torch.cat([part.flatten() for part in parts])
    for gradient in ours:
        torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


def test_the_presets_are_the_papers():
    switches = {name: (p.track_loss, p.feedback, p.surgery) for name, p in PRESETS.items()}
    assert switches == {
        "motion": (False, False, False),
        "flow": (False, False, False),
        "predict": (True, False, False),
        "feedback": (True, True, False),
        "full": (True, True, True),
        "portable": (True, False, True),
        "steady": (False, False, False),
    }
    assert [name for name, preset in PRESETS.items() if preset.steady] == ["steady"]


def test_blockwise_surgery_projects_within_each_block(wan21):
    pipeline, adapter = WanPipeline.from_pretrained(wan21), trained_adapter(PRESETS["full"])
    batches = [random_batch(seed) for seed in range(4)]
    ours = our_gradient(
        pipeline.transformer,
        adapter,
        batches,
        track_terms(adapter),
        blockwise_projection(adapter.lora),
    )
    expected = naive_gradient(pipeline, adapter, batches, surgery=True, groups=4)[0]
    torch.testing.assert_close(ours.flat, expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("reason", ["detached head", "invalid tracks"])
def test_the_lora_can_be_left_with_the_flow_gradient_alone(wan21, reason):
    model, adapter = (
        WanPipeline.from_pretrained(wan21).transformer,
        trained_adapter(PRESETS["predict"]),
    )
    batch = random_batch(0)
    batch.labels["valid"][0] = reason != "invalid tracks"
    flow = our_gradient(model, replace(adapter, modules={}), [batch], []).flat
    ours = our_gradient(
        model, adapter, [batch], track_terms(adapter, reason == "detached head"), project
    )
    torch.testing.assert_close(ours.flat[: len(flow)], flow)
    assert ours.flat[len(flow) :].any() == (reason == "detached head")


def test_a_new_feedback_learns_through_its_gate():
    feedback, h = Feedback(24), torch.randn(5, 24)
    assert not feedback(h).any()
    feedback(h).sum().backward()
    assert feedback.gate.grad != 0


def test_each_clip_of_a_batch_has_its_own_sums_and_none_without_valid_tracks(wan21):
    model = WanPipeline.from_pretrained(wan21).transformer
    adapter = trained_adapter(PRESETS["predict"])
    terms = track_terms(adapter)
    clips = [random_batch(seed) for seed in range(3)]
    clips[1].labels["valid"][0] = False
    together = joined(clips)
    found, wanted = (our_gradient(model, adapter, each, terms).flat for each in ([together], clips))
    torch.testing.assert_close(found, wanted, atol=1e-6, rtol=1e-4)
