import json
import shutil

import numpy as np
import pytest
import torch

import motiontune
from motiontune import InputError
from motiontune.editing.objectives import AdapterObjective, AnchorObjective
from motiontune.files.weights import read_weights
from motiontune.training import step
from motiontune.training.runs.history import read_history

QUICK = {"steps": 2, "warmup_steps": 2, "anchor_steps": 2, "batch_size": 2, "gate": 0.9}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    motiontune.world(out=folder, pairs=4, seed=3)
    lines = (folder / "pairs.jsonl").read_text().splitlines()
    with_prompts = (json.dumps({**json.loads(line), "prompt": "a block slides"}) for line in lines)
    (folder / "prompted.jsonl").write_text("\n".join(with_prompts))
    return folder


@pytest.fixture
def quick_editor(pairs, bernini, tmp_path, no_encoders):
    """`train_editor` for a moment on a tiny random Bernini."""

    def train(name="run", manifest=pairs / "prompted.jsonl", **settings):
        tiny = {"model": bernini, "reader": "small", "check_reader": False, "frames": 9}
        motiontune.train_editor(manifest, out=tmp_path / name, **{**QUICK, **tiny, **settings})
        return tmp_path / name

    return train


@pytest.fixture
def no_encoders(monkeypatch, tmp_path):
    """The subject gate then fetches no DINOv2, and is not judged."""
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))


def test_on_the_built_in_model_the_checks_set_the_gate_and_flow_matching_learns(pairs, tmp_path):
    result = motiontune.train_editor(
        pairs, out=tmp_path, preset="direct", steps=40, anchor_steps=20, batch_size=4
    )
    assert 0.6 <= result.gate <= 0.9  # the paper's gate closes too early for this model
    for folder, name in (tmp_path, "flow_loss"), (tmp_path / "anchors", "anchor_loss"):
        losses = [line[name] for line in read_history(folder)[1:]]
        assert sum(losses[-5:]) < 0.85 * sum(losses[:5])
    page = (tmp_path / "report.html").read_text()
    assert "<video" in page
    failing = [gates for gates in result.edits if gates.failed]
    assert f"fail a gate on {len(failing)} of 4 training pairs" in str(result)
    assert page.count("Failed: ") == len(failing) > 0


def test_a_warm_up_comes_before_behaviour_and_the_run_then_edits(quick_editor, pairs, no_encoders):
    run = quick_editor()
    phases = [("flow_loss" in line, "action_loss" in line) for line in read_history(run)[1:]]
    assert phases == [(True, False)] * 2 + [(False, True)] * 2
    source = pairs / "source/00000.mp4"
    edits = [
        motiontune.edit(source, "go left", pairs / f"demo/0000{n}.mp4", run=run) for n in (0, 1)
    ]
    assert edits[0].frames.shape == motiontune.read_video(source).frames.shape
    assert (edits[0].frames != edits[1].frames).any()


def test_an_edit_keeps_to_the_frames_and_size_of_its_editor(quick_editor, pairs, no_encoders):
    run = quick_editor(frames=5, size="32x32", steps=0)
    edited = motiontune.edit(pairs / "source/00000.mp4", "go left", prompt="a block", run=run)
    assert edited.demonstration.frames.shape == (5, 32, 32, 3)


def test_an_editor_of_other_video_is_judged_as_footage(quick_editor, pairs, tmp_path, no_encoders):
    grey = shutil.copytree(pairs, tmp_path / "grey")
    for path in grey.glob("source/*.mp4"):
        frames = motiontune.read_video(path).frames[..., [1, 1, 1]]
        motiontune.write_video(motiontune.Video(frames, 8), path)
    run = quick_editor(manifest=grey / "prompted.jsonl", steps=0)
    assert "Of 6 gates, 6 not judged" in (run / "report.html").read_text()


def test_a_real_model_is_never_judged_by_the_worlds_gates(quick_editor, pairs, monkeypatch):
    monkeypatch.setattr("motiontune.editing.checks.world_gates", None)
    run = quick_editor(steps=0, gate=None)
    assert "Of 6 gates, 6 not judged" in (run / "report.html").read_text()
    edited = motiontune.edit(pairs / "source/00000.mp4", "slide left", prompt="a block", run=run)
    assert edited.gates.summary == "Of 6 gates, 6 not judged."


def test_an_editor_trains_and_edits_in_bf16(quick_editor, pairs, monkeypatch, no_encoders):
    monkeypatch.setattr("motiontune.backbone.pipeline.working_dtype", lambda _: torch.bfloat16)
    run = quick_editor(steps=1, warmup_steps=1, size="32x32", frames=5)
    assert all(line["gradient_norm"] > 0 for line in read_history(run)[1:])
    motiontune.edit(pairs / "source/00000.mp4", "go left", prompt="a block", run=run)


def test_preservation_never_opposes_behaviour_nor_exceeds_a_quarter_of_it(
    quick_editor, monkeypatch
):
    seen, micro_gradient = [], step.micro_gradient

    def watched(objective, batch, *arguments):
        total, logs = micro_gradient(objective, batch, *arguments)
        if "preservation_loss" in logs:
            losses = objective.losses(batch, step.Tape())
            parts = torch.autograd.grad(losses.primary, list(objective.parameters.values()))
            behaviour = torch.cat([part.flatten() for part in parts])
            seen.append((behaviour, total - behaviour, logs["cosine"]))
        return total, logs

    monkeypatch.setattr(step, "micro_gradient", watched)
    # A preservation loss this large would swamp behaviour, were it not capped.
    from motiontune.editing import objectives

    loss = objectives.preservation_loss
    monkeypatch.setattr(objectives, "preservation_loss", lambda *each: 1e4 * loss(*each))
    quick_editor(steps=8, batch_size=1)
    assert len(seen) == 8
    assert any(cosine < 0 for *_, cosine in seen)
    for behaviour, added, _ in seen:
        assert behaviour @ added >= -1e-4 * behaviour @ behaviour
        assert added.norm() / behaviour.norm() == pytest.approx(0.25, abs=1e-3)


def test_flow_matching_draws_noise_levels_inside_the_gate_only(quick_editor, monkeypatch):
    from motiontune.backbone.conditions import Conditions

    levels, predict = [], Conditions.predict

    def watched(self, model, noisy, sigma, **options):
        if torch.is_grad_enabled():
            levels.extend(sigma.flatten().tolist())
        return predict(self, model, noisy, sigma, **options)

    monkeypatch.setattr(Conditions, "predict", watched)
    quick_editor(preset="direct", steps=4, batch_size=8, gate=0.7)
    assert len(levels) == 32
    assert 0.7 <= min(levels) < 0.8 < 0.95 < max(levels) <= 1


def test_one_demonstration_in_four_is_generated_and_each_is_read_once(quick_editor, monkeypatch):
    from motiontune.editing.pair_cache import PairCache

    curricula, start = [], AdapterObjective.__init__
    monkeypatch.setattr(
        AdapterObjective, "__init__", lambda *a: (curricula.append(a[-1]), start(*a))[1]
    )
    quick_editor()
    assert len(curricula[0].generated) == 1
    monkeypatch.setattr(PairCache, "_read", None)
    quick_editor("again", seed=1)


@pytest.mark.parametrize(
    ("preset", "logged", "anchored"),
    [
        ("direct", {"flow_loss"}, True),
        ("no-preservation", {"action_loss"}, True),
        (
            "no-anchor",
            {"action_loss", "preservation_loss", "cosine", "conflict", "gradient_ratio"},
            False,
        ),
    ],
)
def test_each_preset_leaves_out_its_part(quick_editor, preset, logged, anchored):
    run = quick_editor(preset=preset)
    assert read_history(run)[-1].keys() == {"step", "gradient_norm", *logged}
    names = read_weights(run / "adapter.safetensors")
    assert any(name.startswith("anchors.") for name in names) == anchored


def test_an_interrupted_run_resumes_to_the_same_weights(quick_editor, monkeypatch):
    whole, behaviour = quick_editor("whole"), AdapterObjective.behaviour_losses

    def interrupted(self, batch, *rest):
        if batch.numbers[0] >= 6:
            raise KeyboardInterrupt
        return behaviour(self, batch, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AdapterObjective, "behaviour_losses", interrupted)
        quick_editor()
    shutil.rmtree(whole.with_name("run") / "anchors")  # The editor's own file holds them by now.
    resumed = quick_editor()
    for name in "adapter.safetensors", "metrics.jsonl":
        assert (resumed / name).read_bytes() == (whole / name).read_bytes()


def test_a_trained_run_is_never_overwritten(quick_editor):
    run = quick_editor()
    before = (run / "adapter.safetensors").read_bytes()
    for change in {"rank": 8}, {"steps": 3}:
        with pytest.raises(InputError, match=f"cannot resume, since {next(iter(change))} was"):
            quick_editor(**change)
    for name in "state.safetensors", "metrics.jsonl":  # as in a copy made to edit with
        (run / name).unlink()
    for change in {}, {"rank": 8}:
        with pytest.raises(InputError, match="cannot resume"):
            quick_editor(**change)
    assert (run / "adapter.safetensors").read_bytes() == before


def test_a_reader_that_cannot_see_the_change_is_refused_before_training(pairs, tmp_path):
    """Here each demonstration is the source itself, so no target can be nearer to it."""
    manifest = shutil.copytree(pairs, tmp_path / "pairs") / "pairs.jsonl"
    manifest.write_text(manifest.read_text().replace('"demo/', '"source/'))
    with pytest.raises(InputError, match=r"prefers the target to the source in only .*--preset"):
        motiontune.train_editor(manifest, out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run/metrics.jsonl").exists()


def test_editors_and_loras_are_not_taken_for_each_other(quick_editor, quick_train, pairs, tmp_path):
    editor, lora = quick_editor("editor"), quick_train("lora")
    with pytest.raises(InputError, match="train-editor"):
        motiontune.edit(pairs / "source/00000.mp4", "go left", run=lora)
    for use in (
        lambda: motiontune.generate("a block", editor),
        lambda: motiontune.export(editor, out=tmp_path / "lora.safetensors"),
        lambda: quick_train("editor"),
    ):
        with pytest.raises(InputError, match="is an editor"):
            use()
    with pytest.raises(InputError, match="is not an editor"):
        quick_editor("lora")


def test_a_run_stopped_among_the_anchors_says_so_in_an_edit_and_then_resumes(
    quick_editor, pairs, tmp_path, monkeypatch, capsys, no_encoders
):
    whole, losses = quick_editor("whole", steps=0), AnchorObjective.losses

    def interrupted(self, batch, tape):
        if batch.numbers[0]:
            raise KeyboardInterrupt
        return losses(self, batch, tape)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AnchorObjective, "losses", interrupted)
        quick_editor(steps=0)
    clips = pairs / "source/00000.mp4", "go left", pairs / "demo/00000.mp4"
    motiontune.edit(*clips, run=tmp_path / "run", steps=1)
    assert "has learned nothing yet" in capsys.readouterr().err
    name = "adapter.safetensors"
    assert (quick_editor(steps=0) / name).read_bytes() == (whole / name).read_bytes()


def test_a_wrong_rewriter_is_refused_before_the_pairs_are_encoded(
    quick_editor, pairs, tmp_path, monkeypatch
):
    monkeypatch.setattr("motiontune.editing.pair_cache.PairCache.prepare", None)
    with pytest.raises(InputError, match=r"There is no folder .*typo"):
        quick_editor(manifest=pairs, rewriter=tmp_path / "typo")


def test_a_settings_file_sets_what_flags_do_not(pairs, tmp_path):
    (tmp_path / "editor.toml").write_text('preset = "direct"\nrank = 3\nsteps = 7')
    plan = motiontune.train_editor(
        pairs, out=tmp_path / "run", config=tmp_path / "editor.toml", rank=5, dry_run=True
    )
    assert (plan.settings["preset"], plan.settings["rank"], plan.steps) == ("direct", 5, 7)
    assert plan.seconds > 0 and not (tmp_path / "run").exists()


def test_a_dry_run_counts_the_parameters_that_are_then_trained(pairs, bernini, tmp_path):
    options = {**QUICK, "out": tmp_path, "preset": "direct", "rank": 3, "frames": 5}
    plan = motiontune.train_editor(pairs, dry_run=True, **options)
    trained = motiontune.train_editor(pairs, **options)
    assert plan.trainable_parameters == trained.trainable_parameters


@pytest.mark.parametrize(
    ("preset", "card", "fits"),
    [("behaviour", 80, True), ("behaviour", 40, False), ("direct", 24, True)],
)
def test_a_dry_run_plans_bernini_from_its_config_files(
    configs_of_bernini, tmp_path, preset, card, fits
):
    ramp = np.arange(81, dtype=np.uint8)[:, None, None, None] * np.ones((1, 30, 53, 3), np.uint8)
    for name, frames in ("a", ramp), ("b", ramp[::-1]):
        motiontune.write_video(motiontune.Video(frames, 16), tmp_path / f"{name}.mp4")
    (tmp_path / "pairs.csv").write_text("source,target,instruction\na.mp4,b.mp4,darken it")
    options = {"model": configs_of_bernini, "size": "480x848", "preset": preset, "memory": card}
    plan = motiontune.train_editor(tmp_path / "pairs.csv", out="-", dry_run=True, **options)
    assert plan.shapes == {"81x480x848": 1} and plan.device == "cuda"
    assert (plan.refusal is None) == fits == (plan.memory_bytes <= plan.free_bytes)
    # The decoder's gradient alone takes 40 GB, by recipes/editing/decoder_memory.py.
    assert (plan.memory_bytes > 40e9) == (preset == "behaviour")


def test_the_page_follows_the_run_and_says_where_it_stopped(quick_editor, tmp_path):
    pages = []

    def stop_in_the_second_step(event):
        if getattr(event, "total", None) == 9 and event.done == 2:
            pages.append((tmp_path / "run/report.html").read_text())
            reporter.stop()

    with (
        motiontune.Reporter(stop_in_the_second_step) as reporter,
        pytest.raises(motiontune.Stopped),
    ):
        quick_editor(preset="direct", steps=9)
    assert "Step 1 of 9" in pages[0] and 'http-equiv="refresh"' in pages[0]
    stopped = (tmp_path / "run/report.html").read_text()
    assert "Stopped" in stopped and "Step 2 of 9" in stopped


def test_a_model_that_never_read_a_source_is_refused(pairs, wan21, tmp_path):
    with pytest.raises(InputError, match="--model ByteDance/Bernini"):
        motiontune.train_editor(pairs, out=tmp_path, model=wan21)
