"""What a LoRA file's header passes on to the videos that are made with it."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import motiontune
from motiontune.backbone.lora.pairs import named_files
from motiontune.workflows.compare.sides import open_sides


def test_an_export_plays_at_the_rate_that_its_run_learned(quick_train, wan21, tmp_path):
    run = quick_train(steps=1)
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps({**record, "fps": 5.0}))
    export = motiontune.export(run, out=tmp_path / "a.safetensors").path
    header = {"fps": "5", "modelspec.trigger_phrase": "sks"}
    save_file(load_file(export), foreign := tmp_path / "b.safetensors", header)

    rates = [motiontune.generate("a", f, model=wan21, steps=1).fps for f in (export, foreign)]
    assert rates == pytest.approx([5, motiontune.sampling_defaults(wan21).fps])
    sides = open_sides(["base", run, export, foreign], None, checkpoints=False)
    assert [side.fps for side in sides] == [None, 5, 5, None]
    assert sides[-1].trigger == "sks"


def test_both_files_of_a_named_pair_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [tmp_path / name for name in ("a.safetensors", "b.safetensors")]
    for file in files:
        save_file({"weight": torch.zeros(1)}, file)
    _, side = open_sides(["base", "a.safetensors+b.safetensors"], None, checkpoints=False)
    assert named_files(side.weights) == files
