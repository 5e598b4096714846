import runpy
from pathlib import Path

import numpy as np
import pytest

import motiontune
from motiontune.evaluation.metrics import registry
from motiontune.files.weights import read_weights
from motiontune.tracks import signals
from motiontune.training.runs.history import read_history

EXAMPLE = Path(__file__).parents[1] / "examples/extend.py"


@pytest.fixture(autouse=True)
def forgetting_what_was_registered():
    yield
    for module in signals, registry:
        module._registry.cache_clear()


def test_the_example_adds_a_signal_that_is_learned_and_a_metric_that_is_scored(tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) <= 60
    scores = runpy.run_path(str(EXAMPLE))["main"](tmp_path, steps=25)
    log = read_history(tmp_path / "run")[1:]
    assert log[-1]["signal_loss"] < 0.7 * log[0]["signal_loss"]
    frames = motiontune.read_video(tmp_path / "video.mp4").frames
    assert scores.videos[0]["flicker"] == pytest.approx(frames.mean(axis=(1, 2, 3)).std())


def test_a_signal_shapes_the_lora_and_the_run_opens_without_it(quick_train, tmp_path):
    signals.register(signals.Signal("ones", 2, lambda frames, grid: np.ones((*grid, 2))))
    runs = quick_train("plain", preset="flow"), quick_train(preset="flow", signal="ones")
    assert "cosine" in read_history(runs[1])[-1]
    signals._registry.cache_clear()
    plain, shaped = (
        read_weights(motiontune.export(run, out=tmp_path / "a.safetensors").path) for run in runs
    )
    assert plain.keys() == shaped.keys()
    assert any((plain[name] != shaped[name]).any() for name in plain)
    assert motiontune.generate("a block", runs[1]).frames.shape == (9, 64, 64, 3)


def test_a_mistyped_name_and_labels_of_the_wrong_shape_are_refused(quick_train):
    signals.register(signals.Signal("depth", 1, lambda frames, grid: np.ones(grid)))
    with pytest.raises(motiontune.InputError, match="Did you mean 'depth'"):
        quick_train(signal="dept")
    with pytest.raises(motiontune.InputError, match="must give finite labels of shape"):
        quick_train(signal="depth")
