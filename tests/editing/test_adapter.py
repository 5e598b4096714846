from dataclasses import replace

import numpy as np
import pytest
import torch

from motiontune.backbone.wan.autoencoder import encode
from motiontune.editing.adapter import Injection, source_context
from motiontune.editing.condition import condition, condition_width, principal_axes
from motiontune.editing.editor import Editor
from motiontune.editing.transfer import steps_within
from motiontune.errors import InputError
from motiontune.files.weights import write_weights
from motiontune.perception.behaviour import centred
from motiontune.tape import Tape


def shown(seed=1):
    return torch.randn(2, 8, 4, 4, 48, generator=torch.Generator().manual_seed(seed))


def test_the_injection_is_the_papers_equation_token_by_token():
    torch.manual_seed(0)
    injection = Injection(6, 3, 5, 7)
    torch.nn.init.normal_(injection.up.weight)
    w_u, w_k, w_b, w_up = (layer.weight for layer in injection.children())
    u, k, b = torch.randn(4, 12, 6), torch.randn(2, 12, 5), torch.randn(2, 4, 7)
    found = injection(u, k, b)
    for row, token in np.ndindex(4, 12):  # two guidance passes, and three frames of four places
        action, place = w_k @ k[row % 2, token], w_b @ b[row % 2, token % 4]
        wanted = w_up @ ((w_u @ u[row, token]) * action.tanh() + action * (1 + place.tanh()))
        torch.testing.assert_close(found[row, token], wanted)


def test_a_new_adapter_leaves_the_output_exactly_unchanged(
    pipeline, sampling, frozen, contexts, new_editor
):
    noise = torch.randn_like(frozen.sources[0])
    new, trained = (new_editor(trained=t).steer(frozen, contexts, shown()) for t in (False, True))
    alone = pipeline.denoise(noise, frozen, sampling)
    assert torch.equal(pipeline.denoise(noise, new, sampling), alone)
    assert not torch.allclose(pipeline.denoise(noise, trained, sampling), alone, atol=1e-3)


@pytest.mark.parametrize(("gate", "steps"), [(0.97, 1), (0.8, 3), (0.0, 5)])
def test_steps_past_the_gate_never_run_the_adapter(
    pipeline, sampling, frozen, contexts, new_editor, gate, steps
):
    editor, done, ran = new_editor(gate), [], set()
    for module in editor.modules():
        if isinstance(module, Injection):
            module.register_forward_hook(lambda *_: ran.add(len(done)))
    steered, noise = editor.steer(frozen, contexts, shown()), torch.randn_like(frozen.sources[0])
    pipeline.denoise(noise, steered, sampling, on_step=lambda: done.append(1))
    assert (ran, len(done)) == (set(range(steps)), 5)
    assert steps_within(pipeline, sampling, gate) == steps


def test_the_adapters_act_on_the_targets_values_and_outputs_alone(
    pipeline, frozen, contexts, new_editor
):
    """Against hooks on diffusers' own projections."""
    steered = new_editor(trained=True).steer(frozen, contexts, shown())
    noisy, sigma = torch.randn_like(frozen.sources[0]), torch.full((2, 1), 0.9)
    found = steered.predict(pipeline.load_transformer(), noisy, sigma).velocity

    def hook(addition):
        def add(_, inputs, output):
            source, target = output.chunk(2, dim=1)
            return torch.cat([source, target + addition(inputs[0].chunk(2, dim=1)[1])], dim=1)

        return add

    handles = []
    for block, added in zip(pipeline.load_transformer().blocks, steered.additions, strict=True):
        handles.append(block.attn1.to_v.register_forward_hook(hook(added.value)))
        handles.append(block.attn1.to_out[0].register_forward_hook(hook(added.output)))
    idle = new_editor().steer(frozen, contexts, shown())
    wanted = idle.predict(pipeline.load_transformer(), noisy, sigma).velocity
    for handle in handles:
        handle.remove()
    torch.testing.assert_close(found, wanted, atol=1e-5, rtol=1e-5)


def test_recomputed_blocks_give_the_same_gradient(pipeline, frozen, contexts, new_editor):
    editor = new_editor(trained=True)
    noisy, sigma = torch.randn_like(frozen.sources[0]), torch.full((2, 1), 0.9)
    gradients = []
    for tape in Tape(0), Tape(100):
        steered = editor.steer(frozen, contexts, shown())
        velocity = steered.predict(pipeline.load_transformer(), noisy, sigma, tape=tape).velocity
        gradients += tape.gradients([velocity.square().mean()], list(editor.adapters.parameters()))
    assert gradients[0].norm() > 0
    torch.testing.assert_close(*gradients)


def test_an_editor_trains_through_offloaded_and_fp8_weights(pipeline, frozen, contexts, new_editor):
    editor, noisy = new_editor(trained=True), torch.randn_like(frozen.sources[0])

    def gradient(**storage):
        model = replace(pipeline, **storage).load_transformer()
        steered = editor.steer(frozen, contexts, shown())
        loss = steered.predict(model, noisy, torch.full((2, 1), 0.9)).velocity.square().mean()
        return torch.autograd.grad(loss, editor.adapters.value[0].up.weight)[0]

    plain = gradient()
    torch.testing.assert_close(gradient(offloaded=2), plain)
    assert 0 < (gradient(fp8=True) - plain).norm() < 0.2 * plain.norm()


def test_each_sample_follows_its_own_demonstration_and_context(
    pipeline, sampling, frozen, contexts, new_editor
):
    editor, noise = new_editor(trained=True), torch.randn_like(frozen.sources[0])
    both = pipeline.denoise(noise, editor.steer(frozen, contexts, shown()), sampling)
    second = replace(frozen, texts=frozen.texts[1:], sources=[frozen.sources[0][1:]])
    alone = pipeline.denoise(noise[1:], editor.steer(second, contexts[1:], shown()[1:]), sampling)
    torch.testing.assert_close(both[1:], alone, atol=1e-3, rtol=1e-3)


def test_the_condition_gives_each_token_its_own_moment_and_place():
    step, row, column = torch.meshgrid(*[torch.arange(8.0)] * 3, indexing="ij")
    compressed = torch.stack([step, row, column], -1)[None].requires_grad_()
    anchor = torch.randn(1, 8, 16) * 5 + 3
    k = condition(anchor, compressed, (5, 4, 4))
    assert not k.requires_grad
    features, anchors = k.view(5, 4, 4, condition_width(16, 3)).split([24, 32], dim=-1)
    features = features.unflatten(-1, (2, 4, 3))
    assert features[:, 2, 3, :, 0, 0].tolist() == [[0, 0], [0, 1], [2, 3], [4, 5], [6, 7]]
    assert features[4, 2, 3, 0, :, 1:].tolist() == [[4, 6], [4, 7], [5, 6], [5, 7]]
    wanted = (anchor[0, 7] - anchor[0, 7].mean()) / anchor[0, 7].std(correction=0)
    torch.testing.assert_close(anchors[4, 1, 0, 16:], wanted)
    assert condition(None, compressed, (21, 30, 52)).shape == (1, 21 * 30 * 52, 24)


def test_what_stands_still_in_a_demonstration_never_reaches_the_model(
    pipeline, frozen, contexts, new_editor
):
    editor, noise = new_editor(trained=True), torch.randn_like(frozen.sources[0])
    model = pipeline.load_transformer()
    plain, dressed = (
        editor.steer(frozen, contexts, each).predict(model, noise, torch.ones(2, 1)).velocity
        for each in (shown(), shown() + shown(2)[:, :1])
    )
    torch.testing.assert_close(plain, dressed, atol=1e-4, rtol=1e-4)


def test_compression_keeps_the_leading_components_of_what_changes():
    torch.manual_seed(0)
    features = torch.randn(64, 8, 2, 2, 6) * torch.tensor([0.1, 3, 0.1, 0.1, 2, 0.1])
    features[..., 0] += 100 * torch.randn(64, 1, 2, 2)  # large, but still
    axes = principal_axes(features.split(10), 2)
    assert axes.abs().argmax(0).tolist() == [1, 4]
    assert (centred(features) @ axes).square().mean().item() == pytest.approx(1, abs=1e-4)


def test_the_context_holds_four_frames_each_encoded_alone(pipeline):
    frames = np.random.default_rng(0).integers(256, size=(13, 32, 48, 3), dtype=np.uint8)
    vae = pipeline.load_vae()
    context = source_context(vae, frames, patch=2).view(2, 3, 4, -1, 2, 2)
    for index, frame in enumerate((0, 4, 8, 12)):
        still = encode(vae, frames[None, frame : frame + 1])[0, :, 0]
        torch.testing.assert_close(context[1, 2, index], still[:, 2:4, 4:6], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("anchored", [True, False])
def test_an_editor_reads_back_as_it_was_written(pipeline, new_editor, tmp_path, anchored):
    editor = new_editor(trained=True, anchored=anchored)
    editor.write(tmp_path / "editor.safetensors")
    read = Editor.read(tmp_path / "editor.safetensors", pipeline.pretrained)
    assert read.config == editor.config
    torch.testing.assert_close(read.state_dict(), editor.state_dict(), atol=0, rtol=0)


def test_other_weights_and_another_reader_are_refused(pipeline, new_editor, tmp_path):
    write_weights(tmp_path / "lora.safetensors", {"a": torch.ones(1)})
    with pytest.raises(InputError, match="is not an editor"):
        Editor.read(tmp_path / "lora.safetensors", pipeline.pretrained)
    with pytest.raises(InputError, match="other weights of the small reader"):
        new_editor().open_reader()
