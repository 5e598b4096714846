"""Runs written by earlier releases keep opening, whole.

Never regenerate a folder of `stored/`. Add one when the format's version rises.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import load_file

import motiontune
from motiontune import InputError

STORED = Path(__file__).parent / "stored"
QUICK = {"steps": 1, "max_clips": 1, "side_effects": False}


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


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Two steps of 0.3.0, with the trigger "zq", on footage that is now read otherwise.

    `long.mp4` idles before and after its action, and its caption has `[trigger]`. `a.mp4` and
    `a-copy.mp4` show one take, yet only one of them is held out, along with `b.mp4`.
    """
    monkeypatch.chdir(shutil.copytree(STORED / "v1-raw", tmp_path / "v1"))


def record(run="run"):
    return json.loads(Path(run, "run.json").read_text())


def roles(record):
    return [(clip["name"], clip["caption"], clip["heldout"]) for clip in record["clips"]]


def test_a_run_keeps_its_settings_captions_and_split_and_says_so_once(raw, capsys):
    before = record()
    for steps in (3, 4):
        motiontune.train("clips", out="run", steps=steps)
    assert capsys.readouterr().err.count("began under motiontune 0.3.0") == 1
    assert roles(record()) == roles(before)
    assert record()["settings"].items() >= (before["settings"] | {"steps": 4}).items()
    assert (record()["settings"]["max_size"], record()["settings"]["evaluated_clips"]) == (None, 0)
    assert load_file("run/state.safetensors")["step"] == 4


def test_a_runs_held_out_loss_stays_on_the_same_noise(raw):
    motiontune.compare("base", "run", out="verdict", **QUICK)
    rows = list(csv.DictReader(Path("verdict/scores.csv").read_text().splitlines()))
    [loss] = (r["value"] for r in rows if (r["variant"], r["metric"]) == ("base", "heldout_loss"))
    assert float(loss) == pytest.approx(0.456504, rel=1e-3)  # As 0.3.0 measured it.


def test_a_run_resumes_on_todays_windows_and_then_records_them(raw, monkeypatch):
    def windows_of_the_long_clip():
        [clip] = (clip for clip in record()["clips"] if clip["name"] == "long.mp4")
        return clip["windows"]

    monkeypatch.setattr("motiontune.data.cutting.MAX_WINDOWS", 2)
    motiontune.train("clips", out="run", steps=3)
    first = windows_of_the_long_clip()
    assert len(first) == 2

    monkeypatch.setattr("motiontune.data.cutting.MAX_WINDOWS", 1)
    monkeypatch.setattr("motiontune.training.runs.record.version", lambda _: "a later release")
    motiontune.train("clips", out="run", steps=4)
    assert windows_of_the_long_clip() == first


def test_an_old_run_says_that_a_held_out_clip_was_trained_on(raw, capsys):
    motiontune.train("clips", out="run", steps=3)
    assert "copies or other parts of 1 held-out clip," in capsys.readouterr().err
    assert "of 1 held-out clip," in Path("run/report.html").read_text()


def test_an_old_run_resumes_beside_a_file_that_its_release_could_not_read(raw):
    before = record()
    frames = [PIL.Image.fromarray(frame) for frame in motiontune.read_video("clips/c.mp4").frames]
    frames[0].save("clips/new.webp", save_all=True, append_images=frames[1:], duration=125)
    Path("clips/new.txt").write_text("a block")
    motiontune.train("clips", out="run", steps=3)
    assert roles(record()) == roles(before)


def test_an_old_run_resumes_where_new_cuts_leave_no_window(raw, monkeypatch, tmp_path):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("motiontune.video.scan.dissolve_cuts", lambda s: np.arange(4, len(s), 4))
    before = record()
    motiontune.train("clips", out="run", steps=3)
    assert roles(record()) == roles(before)


def test_a_comparison_says_that_an_old_runs_moved_clips_are_unknown(raw):
    Path("clips").rename("moved")
    results = motiontune.compare("base", "run", out="verdict", reference="moved", **QUICK)
    assert any("Not all the clips that run was trained on" in note for note in results.notes)


def test_a_comparison_leaves_out_the_copy_that_an_old_run_held_out(raw):
    results = motiontune.compare("base", "run", out="verdict", **QUICK)
    assert "Clips that were trained on, or are copies of such, are left out: 1." in results.notes


def test_a_new_run_holds_out_nothing_that_an_old_warm_start_trained_on(raw):
    motiontune.train("clips", out="next", init="run", heldout=3, steps=1, batch_size=1, previews=0)
    assert [name for name, _, heldout in roles(record("next")) if heldout] == ["b.mp4"]


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (lambda: Path("clips/b.txt").write_text("a block"), "caption of b.mp4 changed"),
        (lambda: Path("clips/b.mp4").unlink(), "b.mp4 is gone"),
        (lambda: shutil.copy("clips/a.mp4", "clips/b.mp4"), "content of b.mp4 changed"),
        (
            lambda: [shutil.copy(f"clips/b.{kind}", f"clips/d.{kind}") for kind in ("mp4", "txt")],
            "d.mp4 was added",
        ),
    ],
)
def test_the_users_own_changes_still_keep_an_old_run_from_resuming(raw, change, refusal):
    change()
    with pytest.raises(InputError, match=refusal):
        motiontune.train("clips", out="run", steps=3)


@pytest.mark.parametrize("manifest", [None, "video,one,other\n00000.mp4,a block,a cube"])
def test_a_run_keeps_to_the_clips_that_its_release_found(stored, manifest):
    """That release read rich text and entered comparisons, and knew no default.txt."""
    before = record()
    rich, moved = before["clips"]
    rich["caption"] = r"{\rtf1 a block}"
    moved |= {"name": "verdict/00001.mp4", "domain": "verdict"}
    Path("run/run.json").write_text(json.dumps(before))
    Path("clips/00000.txt").write_text(rich["caption"])
    Path("clips/verdict").mkdir()
    Path("clips/verdict/.motiontune-comparison").touch()
    for name in ("00001.mp4", "00001.txt"):
        Path("clips", name).rename(Path("clips/verdict", name))
    shutil.copy("clips/00000.mp4", "clips/bare.mp4")
    Path("clips/default.txt").write_text("a block")
    if manifest:  # It is ambiguous, so a new run would be refused.
        Path("clips/metadata.csv").write_text(manifest)

    for steps in (3, 4):  # The first rewrites the record.
        motiontune.train("clips", out="run", config="settings.toml", steps=steps)
    assert roles(record()) == roles(before)


def test_a_comparison_still_gives_its_result(stored):
    motiontune.report("comparison/scores.csv", control="base", out="again")
    old, new = (
        json.loads(Path(name, "results.json").read_text()) for name in ("comparison", "again")
    )
    assert new["verdicts"] == old["verdicts"]
    assert [e["mean"] for e in new["effects"]] == pytest.approx([e["mean"] for e in old["effects"]])


def test_a_run_of_a_later_format_says_to_upgrade(stored):
    Path("run/run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        motiontune.export("run", out="again.safetensors")
