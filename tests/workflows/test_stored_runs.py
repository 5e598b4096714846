"""Runs written by earlier releases keep opening, whole.

Never regenerate a folder of `stored/`. Add one when the format's version rises.
"""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import motiontune
from motiontune import InputError
from motiontune.storage import digest, folder_mark

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Two steps of `full` on two clips, their export, and a comparison with the base."""
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "v1"))


def test_a_run_and_its_export_still_generate(stored):
    base, run, export = (
        motiontune.generate("a red block", run, model="builtin", steps=2, frames=5).frames.astype(
            int
        )
        for run in (None, "run", "export.safetensors")
    )
    assert np.abs(run - export).mean() < 0.2 * np.abs(run - base).mean()


def test_a_run_still_exports_the_same_weights(stored):
    again = motiontune.export("run", out="again.safetensors").path
    torch.testing.assert_close(load_file(again), load_file("export.safetensors"), atol=0, rtol=0)


def test_a_run_still_resumes_with_its_optimiser(stored):
    motiontune.train("clips", out="run", config="settings.toml", steps=3)
    lines = Path("run/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [0, 1, 2, 3]
    assert load_file("run/state.safetensors")["optimiser/head.bias/step"] == 3


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (lambda: None, None),
        (lambda: shutil.copytree("clips/verdict", "clips/later"), None),
        (lambda: Path("clips/bare.txt").write_text("new"), "bare.mp4 was added"),
        (lambda: Path("clips/verdict/00001.mp4").unlink(), "verdict/00001.mp4 is gone"),
        (lambda: Path("clips/00000.txt").write_text("plain"), "caption of 00000.mp4 changed"),
    ],
)
def test_a_run_keeps_to_the_clips_that_its_release_found(stored, change, refusal):
    """That release read rich text and entered comparisons, and knew no default.txt."""
    record = json.loads(Path("run/run.json").read_text())
    rich, moved = record["clips"]
    rich["caption"] = r"{\rtf1 a block}"
    moved |= {"name": "verdict/00001.mp4", "domain": "verdict"}
    record["hashes"]["data"] = digest(record["clips"])
    Path("run/run.json").write_text(json.dumps(record))
    Path("clips/00000.txt").write_text(rich["caption"])
    Path("clips/verdict").mkdir()
    folder_mark(Path("clips/verdict"), "comparison").touch()
    for name in ("00001.mp4", "00001.txt"):
        Path("clips", name).rename(Path("clips/verdict", name))
    shutil.copy("clips/00000.mp4", "clips/bare.mp4")
    Path("clips/default.txt").write_text("a block")

    change()
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        for steps in (3, 4):  # The first rewrites the record.
            motiontune.train("clips", out="run", config="settings.toml", steps=steps)
    assert json.loads(Path("run/run.json").read_text())["clips"] == record["clips"]


def test_a_comparison_still_gives_its_result(stored):
    motiontune.report("comparison/scores.csv", control="base", out="again")
    old, new = (
        json.loads(Path(name, "results.json").read_text()) for name in ("comparison", "again")
    )
    assert new["verdicts"] == old["verdicts"]
    assert [e["mean"] for e in new["effects"]] == pytest.approx([e["mean"] for e in old["effects"]])


def test_a_run_of_a_later_format_says_to_upgrade(stored):
    Path("run/run.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        motiontune.export("run", out="again.safetensors")
