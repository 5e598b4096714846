"""Nothing that a model was trained on, in any form, serves to show that it has learned."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import motiontune
from motiontune import InputError
from motiontune.simulator.clips import draw_clip

TAKES = 6


def ffmpeg(source, target, *options):
    target.parent.mkdir(exist_ok=True)
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options, target], check=True)
    shutil.copy(source.with_suffix(".txt"), target.with_suffix(".txt"))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for take in range(TAKES):
        clip = draw_clip(3, take, ["wander"])
        motiontune.write_video(motiontune.Video(clip.frames, 8), folder / f"{take}.mp4")
        (folder / f"{take}.txt").write_text(f"take {take}")
    return folder


@pytest.fixture(scope="module")
def copies(originals, tmp_path_factory):
    """Of each take, a re-encoded file, and one with sound as a ComfyUI node adds it."""
    folder = tmp_path_factory.mktemp("copies")
    sound = ["-f", "lavfi", "-i", "anullsrc", "-shortest", "-c:v", "copy"]
    for video in originals.glob("*.mp4"):
        ffmpeg(video, folder / f"{video.stem}-small.mp4", "-crf", "26")
        ffmpeg(video, folder / f"{video.stem}-audio.mp4", *sound)
    return folder


@pytest.fixture
def mixed(originals, copies, tmp_path):
    shutil.copytree(originals, tmp_path / "mixed")
    return shutil.copytree(copies, tmp_path / "mixed", dirs_exist_ok=True)


def captions(run, heldout):
    clips = json.loads((run / "run.json").read_text())["clips"]
    return sorted(clip["caption"] for clip in clips if clip["heldout"] == heldout)


def judged(side, out, **options):
    """The captions of the clips that a comparison with the base is judged by."""
    motiontune.compare(
        "base", side, out=out, steps=1, metric="sharpness", side_effects=False, **options
    )
    videos = json.loads((out / "comparison.json").read_text())["videos"]
    return sorted(video["caption"] for video in videos if video["variant"] == "base")


def test_copies_stay_on_one_side_and_count_once(mixed, quick_train, tmp_path):
    run = quick_train(clips=mixed, heldout=2, preset="flow")
    held = sorted(set(captions(run, heldout=True)))
    assert len(held) == 2 and captions(run, heldout=True) == sorted(3 * held)
    assert judged(run, tmp_path / "verdict") == held


def test_check_names_copies_and_holds_them_out_together(mixed):
    clips = motiontune.check(mixed).clips
    assert sum("Copy of" in " ".join(clip.notes) for clip in clips) == 2 * TAKES
    held = [clip.caption for clip in clips if clip.heldout]
    assert held == 3 * held[:1] != []


def test_copies_of_training_clips_are_no_reference_even_once_those_are_deleted(
    originals, copies, quick_train, tmp_path
):
    clips = shutil.copytree(originals, tmp_path / "clips")
    run = quick_train(clips=clips, heldout=2, preset="flow")
    shutil.rmtree(clips)
    assert judged(run, tmp_path / "verdict", reference=copies) == captions(run, heldout=True)


def test_the_cameras_of_an_episode_are_held_out_together(originals, tmp_path):
    rows = [f"{originals / f'{n}.mp4'},episode {n // 2},{n // 2}" for n in range(TAKES)]
    (tmp_path / "metadata.csv").write_text("\n".join(["video,prompt,episode", *rows]))
    held = [clip.caption for clip in motiontune.check(tmp_path).clips if clip.heldout]
    assert held == 2 * held[:1] != []


def test_a_warm_start_is_not_judged_by_another_camera_of_its_episodes(
    originals, quick_train, tmp_path
):
    for camera, episodes in (0, "12"), (1, "1234"):
        rows = [f"{originals / f'{2 * camera + n}.mp4'},e{e},{e}" for n, e in enumerate(episodes)]
        (tmp_path / f"{camera}.csv").write_text("\n".join(["video,prompt,episode", *rows]))
    first = quick_train("first", clips=tmp_path / "0.csv", heldout=0, preset="flow")
    second = quick_train("second", clips=tmp_path / "1.csv", heldout=3, preset="flow", init=first)
    assert captions(second, heldout=True) == ["e3", "e4"]


def test_takes_within_one_recording_are_held_out_apart(originals, quick_train, tmp_path):
    frames = [motiontune.read_video(path).frames for path in sorted(originals.glob("*.mp4"))]
    motiontune.write_video(motiontune.Video(np.concatenate(frames), 8), tmp_path / "all.mp4")
    rows = [f"all.mp4,take {n},{17 * n / 8},{17 * (n + 1) / 8},{n}" for n in range(TAKES)]
    (tmp_path / "takes.csv").write_text("\n".join(["video,prompt,start,end,group", *rows]))
    run = quick_train(clips=tmp_path / "takes.csv", heldout=2, preset="flow")
    assert len(captions(run, heldout=True)) == 2
    assert judged(run, tmp_path / "verdict") == captions(run, heldout=True)


@pytest.mark.parametrize("start", ["run", "checkpoint", "export"])
def test_a_run_holds_out_nothing_that_its_warm_start_trained_on(
    originals, copies, quick_train, tmp_path, capsys, start
):
    first = quick_train("first", clips=originals, heldout=2, preset="flow")
    export = motiontune.export(first, out=tmp_path / "first.safetensors").path
    init = {"run": first, "checkpoint": first / "best.safetensors", "export": export}[start]
    second = quick_train("second", clips=copies, heldout=5, preset="flow", init=init)
    assert captions(second, heldout=True) == sorted(2 * captions(first, heldout=True))
    assert f"8 clips cannot be held out, since {init} trained on them" in capsys.readouterr().err


def test_a_comparison_leaves_out_what_a_deleted_ancestor_trained_on(
    originals, quick_train, tmp_path
):
    first = quick_train("first", clips=originals, heldout=0, preset="flow")
    second = quick_train("second", preset="flow", init=first)
    third = quick_train("third", preset="flow", init=second)
    shutil.rmtree(first)
    with pytest.raises(InputError, match="no moving clip that was kept out of training"):
        judged(third, tmp_path / "verdict", reference=originals)


def test_a_warm_start_with_an_unknown_past_is_named(quick_train, tmp_path, monkeypatch, capsys):
    export = motiontune.export(quick_train("first", preset="flow"), out=tmp_path / "a.safetensors")
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "another machine"))
    quick_train("second", preset="flow", init=export.path)
    assert "Not all the clips that" in capsys.readouterr().err


def test_a_pair_that_is_listed_twice_is_held_out_twice(bernini, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))
    motiontune.world(out=tmp_path / "pairs", pairs=5, seed=3)
    manifest = tmp_path / "pairs/pairs.jsonl"
    manifest.write_text(2 * manifest.read_text())
    quick = {"preset": "direct", "steps": 1, "anchor_steps": 1, "batch_size": 1, "gate": 0.9}
    motiontune.train_editor(
        manifest, out=tmp_path / "run", model=bernini, reader="small", frames=9, **quick
    )
    pairs = json.loads(Path(tmp_path, "run/run.json").read_text())["clips"]
    held, trained = ([p["digest"] for p in pairs if p["heldout"] == side] for side in (True, False))
    assert held == 2 * held[:1] != [] and held[0] not in trained


def test_an_export_is_not_judged_by_its_runs_clips(originals, copies, quick_train, tmp_path):
    run = quick_train(clips=originals, heldout=2, preset="flow")
    export = motiontune.export(run, out=tmp_path / "motion.safetensors").path
    model = json.loads((run / "run.json").read_text())["settings"]["model"]
    judged_by = judged(export, tmp_path / "verdict", reference=copies, model=model)
    assert judged_by == captions(run, heldout=True)
