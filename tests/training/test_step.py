"""A whole `full` step: checkpointed, compiled, in bf16, and without waiting for the device."""

from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

import pytest
import torch
from diffusers import WanTransformer3DModel
from torch._dynamo.testing import CompileCounterWithBackend

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.lora.layers import Lora, target_layers, with_lora
from motiontune.backbone.runtime import compiling
from motiontune.backbone.wan.forward import forward, read_text
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.data.batches import Batch, _send
from motiontune.finetune.adapters import Adapter
from motiontune.finetune.objective import FlowObjective
from motiontune.linear import freeze_linear_layers
from motiontune.surgery import project
from motiontune.tape import Tape
from motiontune.tracks.modules import Feedback, Head
from motiontune.tracks.terms import TrackTerm
from motiontune.training.loop import Schedule, fit
from motiontune.training.objective import Losses, Objective
from motiontune.training.step import accumulate, step_gradient

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


def random_batch(device, frames=3, rows=4, words=5):
    torch.manual_seed(0)
    hops = (1, frames - 1, rows, 7)
    labels = {
        "displacement": torch.randn(*hops, 2),
        "confidence": torch.rand(hops),
        "valid": torch.tensor([True]),
    }
    latents, noise = torch.randn(2, 1, 4, frames, 2 * rows, 14).to(device)
    sigma, text = torch.full((1, frames), 0.6, device=device), torch.randn(words, 16).to(device)
    sent = {name: label.to(device) for name, label in labels.items()}
    return Batch(["clip"], latents, noise, sigma, Conditions([text]), sent, host_labels=labels)


def random_job(device, dtype=torch.float32, feed_forward=False):
    """On a GPU its heads are as wide as Wan's, which decides the attention kernel."""
    torch.manual_seed(0)
    heads, head_width = (8, 128) if device == "cuda" else (2, 12)
    sizes = {"in_channels": 4, "out_channels": 4, "text_dim": 16, "ffn_dim": 40, "num_layers": 3}
    model = WanTransformer3DModel(num_attention_heads=heads, attention_head_dim=head_width, **sizes)
    for name, parameter in model.requires_grad_(False).named_parameters():
        if not set(name.split(".")) & set(model._keep_in_fp32_modules):
            parameter.data = parameter.data.to(dtype)
    freeze_linear_layers(model.to(device))
    shape = Dimensions.of(model.config)
    lora = Lora.fresh(shape, target_layers(shape, feed_forward), 8, 0, None)
    head = Head(shape.width)
    adapter = Adapter(lora, {"head": head, "feedback": Feedback(shape.width)}, after=2)
    for parameter in adapter.parameters.values():
        parameter.data += 0.02 * torch.randn_like(parameter)
    samples = SimpleNamespace(batches=lambda _: [random_batch(device)])
    objective = FlowObjective(
        model, adapter.to(device), samples, [TrackTerm(head, 0.10, 0.05)], project
    )

    def gradient(batch, recomputed):
        with with_lora(model, lora):
            return accumulate(objective, [batch], 1, recomputed)[0].float()

    return SimpleNamespace(model=model, lora=lora, objective=objective, gradient=gradient)


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("feed_forward", [False, True])
def test_rebuilding_blocks_without_their_last_product_leaves_the_gradient(feed_forward):
    job, batch = random_job("cpu", feed_forward=feed_forward), random_batch("cpu")
    torch.testing.assert_close(job.gradient(batch, 3), job.gradient(batch, 0))


def test_a_gate_that_learns_gets_its_gradient_from_a_rebuilt_block():
    model, batch, found = random_job("cpu").model, random_batch("cpu"), []
    table = model.blocks[0].scale_shift_table.requires_grad_()
    for tape in (Tape(0), Tape(3)):
        text = read_text(model, batch.conditions.texts)
        velocity, _ = forward(model, batch.latents, batch.sigma, text, tape=tape)
        found += tape.gradients([velocity.square().sum()], [table])
    torch.testing.assert_close(*found)


def test_compiled_blocks_give_the_eager_gradient_in_whole_graphs_that_serve_any_size(monkeypatch):
    job = random_job("cpu")
    batches = [random_batch("cpu", 3, 5, words=20), random_batch("cpu", 9, 3, words=70)]
    expected = [job.gradient(batch, 2) for batch in batches]
    counter = CompileCounterWithBackend("aot_eager")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter, fullgraph=True))
    monkeypatch.setattr(compiling, "_compile", cache(compiling._compile.__wrapped__))

    with compiling.compiled(True):
        assert distance(job.gradient(batches[0], 2), expected[0]) < 1e-5
        graphs = counter.frame_count
        assert distance(job.gradient(batches[1], 2), expected[1]) < 1e-5
    assert 0 < graphs == counter.frame_count <= 10


def test_only_the_steps_of_a_compiled_run_are_compiled(monkeypatch, tmp_path):
    job, calls, seen = random_job("cpu"), [], []
    monkeypatch.setattr(compiling, "_compile", lambda stage: calls.append(stage) or stage)

    def evaluate():
        before = len(calls)
        job.gradient(random_batch("cpu"), 0)
        seen.append((before > 0, len(calls) - before))
        return {}

    optimiser = torch.optim.SGD(job.objective.parameters.values())
    with with_lora(job.model, job.lora):
        fit(job.objective, [optimiser], Schedule(1, 1, compiled=True), tmp_path, evaluate=evaluate)
    assert seen == [(False, 0), (True, 0)]


def test_a_brief_job_inside_a_long_one_is_compiled_with_it(monkeypatch):
    monkeypatch.setattr(compiling, "_compile", lambda stage: lambda *_: "compiled")
    run = partial(compiling.stage(lambda *_: "eager"), None, torch.ones(1))
    with compiling.compiled(True), compiling.compiled(False):
        assert run() == "compiled"
    with compiling.compiled(False):
        assert run() == "eager"


def test_a_job_is_compiled_only_on_a_gpu_and_if_it_is_long(monkeypatch):
    monkeypatch.setattr(compiling, "_has_compilers", lambda: True)
    wan_5b, gpu, clip = Dimensions(30, 3072, 14336, 24), torch.device("cuda"), 1950
    assert compiling.worth_compiling(wan_5b, gpu, 10_000 * clip)
    assert not compiling.worth_compiling(wan_5b, gpu, 100 * clip)
    assert not compiling.worth_compiling(wan_5b, torch.device("cpu"), 10_000 * clip)


@pytest.mark.cuda
def test_the_compiled_bf16_gradient_is_as_near_to_fp32_as_the_eager_one():
    job, batch = random_job("cuda", torch.bfloat16), random_batch("cuda")
    with compiling.compiled(True):
        compiled, rebuilt = job.gradient(batch, 0), job.gradient(batch, 3)
    eager, exact = job.gradient(batch, 0), random_job("cuda").gradient(batch, 0)
    assert max(distance(compiled, exact), distance(rebuilt, exact)) < 2 * distance(eager, exact)


def test_a_step_reads_no_value_from_its_device():
    """The meta device has no values, so any read raises."""
    job = random_job("cpu")
    job.model.to("meta")
    for parameter in job.objective.parameters.values():
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(parameter.detach().to("meta")))
    assert job.gradient(random_batch("meta"), 2).is_meta


@pytest.mark.cuda
@compiling.compiled(True)
def test_a_step_never_waits_for_the_gpu():
    job, batch = random_job("cuda", torch.bfloat16), random_batch("cuda")
    noise = batch.noise.cpu()
    job.gradient(batch, 2)  # compiling does wait
    torch.cuda.set_sync_debug_mode("error")
    try:
        job.gradient(replace(batch, noise=_send(noise, batch.noise.device)), 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_steps_in_bf16_stay_finite_and_learn(device, tmp_path):
    job = random_job(device, torch.bfloat16)
    optimiser = torch.optim.AdamW(job.objective.parameters.values(), 3e-3, fused=True)
    with with_lora(job.model, job.lora):
        first, *_, last = fit(job.objective, [optimiser], Schedule(20, 1), tmp_path)[1:]
    assert last["flow_loss"] < first["flow_loss"] and last["track_loss"] < first["track_loss"]
    assert last["gradient_norm"] > 0


def test_the_next_batch_is_read_before_the_update_and_none_after_the_last(tmp_path):
    events = []

    class Watched(Objective):
        def __init__(self):
            self.shared = {"w": torch.nn.Parameter(torch.ones(1))}

        def batches(self, samples):
            for number in samples:
                events.append(f"read{number}")
                yield SimpleNamespace(names=[number])

        def losses(self, batch, tape):
            events.append(f"use{batch.names[0]}")
            return Losses(self.shared["w"].sum())

    objective = Watched()
    optimiser = torch.optim.SGD(objective.parameters.values())
    optimiser.register_step_post_hook(lambda *_: events.append("update"))
    fit(objective, [optimiser], Schedule(2, batch_size=2), tmp_path)
    assert " ".join(events) == "read0 use0 read1 use1 read2 update use2 read3 use3 update"


def test_the_order_of_the_micro_batches_leaves_no_trace_in_the_gradient():
    torch.manual_seed(0)
    terms, weight = torch.randn(6, 1000), torch.nn.Parameter(torch.zeros(1000))

    def gradient(rows):
        objective = Objective()
        objective.shared = {"w": weight}
        objective.batches = lambda _: [SimpleNamespace(names=["clip"], row=row) for row in rows]
        objective.losses = lambda batch, _: Losses(weight @ batch.row)
        return step_gradient(objective, range(6)).flat

    assert torch.equal(gradient(terms), gradient(terms.flip(0)))
