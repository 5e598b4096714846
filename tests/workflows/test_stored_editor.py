"""An editor written by an earlier release keeps opening, whole. Never regenerate it.

It was stopped after its warm-up. `edited.mp4` is what that release edited with it, and
`uninterrupted.jsonl` its log of the whole run. It has no anchor encoder, which alone would take
850 kB; the built-in editor has one, in the same format.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import motiontune
from motiontune.training.runs.history import read_history

SETTINGS = {"preset": "no-anchor", "rank": 1, "warmup_steps": 20, "steps": 2, "batch_size": 4}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/v1-editor", tmp_path / "v1"))


def test_an_editor_still_makes_the_same_edit():
    def error(**options):
        edited = motiontune.edit(
            "pairs/source.mp4", "make the block slide left", steps=4, device="cpu", **options
        )
        return np.abs(edited.frames - motiontune.read_video("edited.mp4").frames.astype(int)).mean()

    assert error(demo="pairs/demo.mp4", run="run") < 0.25 * error(frozen=True)


def test_an_editor_still_resumes_as_if_it_had_never_stopped(capsys):
    motiontune.train_editor("pairs", out="run", gate=0.6, lr=0.03, device="cpu", **SETTINGS)
    assert "Resuming after step 20" in capsys.readouterr().err
    expected = map(json.loads, Path("uninterrupted.jsonl").read_text().splitlines())
    log = read_history(Path("run"))
    assert log[-1]["gradient_ratio"] > 0  # 0.3.0 did not log this.
    log = [{name: line[name] for name in line.keys() - {"gradient_ratio"}} for line in log]
    assert log == [pytest.approx(line, rel=0.01) for line in expected]
