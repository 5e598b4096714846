import json
import re
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from motiontune import (
    InputError,
    Video,
    compare,
    export,
    generate,
    read_video,
    report,
    score,
    write_video,
)
from motiontune.evaluation.comparison.table import REFERENCE, read_scores
from motiontune.finetune.tuned import Tuned
from motiontune.training.runs.history import read_history

QUICK = {"metrics": ["motion"], "steps": 2, "max_clips": 3, "side_effects": False}


def videos(out, variant):
    record = json.loads((out / "comparison.json").read_text())
    return [video for video in record["videos"] if video["variant"] == variant]


def test_against_base_a_run_is_judged_on_its_held_out_clips(quick_train, tmp_path):
    run, out = quick_train(heldout=2, trigger="zork"), tmp_path / "out"
    results = compare("base", run, out=out, **QUICK)
    clips = json.loads((run / "run.json").read_text())["clips"]
    heldout = {clip["caption"] for clip in clips if clip["heldout"]}
    assert {video["caption"] for video in videos(out, "run")} == heldout

    assert results.primary_metric == "heldout_motion_loss"
    for loss, name in zip(results.effects, ("heldout_motion_loss", "heldout_loss"), strict=False):
        logged = [line[name] for line in read_history(run) if name in line]
        assert loss.metric == name
        assert (loss.control_mean, loss.contender_mean) == pytest.approx((logged[0], logged[-1]))

    decoded = score(*sorted(out.glob("reference/*-decoded.mp4")), metrics=["sharpness"]).videos
    guarding = read_scores(out / "scores.csv").of(REFERENCE, "sharpness")["0"]
    assert list(guarding.values()) == [video["sharpness"] for video in decoded]

    table = shutil.copy(out / "scores.csv", tmp_path)
    assert report(table, control="base", out=tmp_path / "again").sentences == results.sentences


def test_every_kind_of_side_gets_the_same_prompts_and_noise(quick_train, tmp_path):
    run, out = quick_train(seed=5, preset="flow", lr=0.05), tmp_path / "out"
    export(run, out=tmp_path / "lora.safetensors")
    (tmp_path / "prompts.txt").write_text("=a red block\n=a red block\n")
    sides = run, tmp_path / "lora.safetensors", "base"
    results = compare(*sides, out=out, prompts=tmp_path / "prompts.txt", **QUICK)
    assert list(results.verdicts) == ["lora", "base"]
    assert "'=a red block (2)" in (out / "scores.csv").read_text()
    assert REFERENCE not in read_scores(out / "scores.csv").values

    made = {name: videos(out, name) for name in ("run", "lora", "base")}
    assert [video["sampling_seed"] for video in made["base"]] == [5, 1005]
    write_video(generate("=a red block", run=run, seed=1005, steps=2), tmp_path / "alone.mp4")
    alone = read_video(tmp_path / "alone.mp4").frames.astype(int)
    errors = {
        n: np.abs(read_video(out / v[1]["path"]).frames - alone).mean() for n, v in made.items()
    }
    assert max(errors["run"], errors["lora"]) < errors["base"] / 3

    mixed = compare(out / "videos/run", run, out=tmp_path / "mixed", **QUICK)
    assert [effect.mean for effect in mixed.effects if effect.guard_passes] == [0, 0]


def test_finished_videos_are_kept_and_damaged_ones_made_again(quick_train, tmp_path):
    run, out = quick_train(heldout=2), tmp_path / "out"
    first = compare("base", run, out=out, **QUICK)

    def written():
        return [(out / f"videos/{side}/0001.mp4").stat().st_mtime_ns for side in ("base", "run")]

    (out / "videos/run/0001.mp4").write_bytes(b"torn")
    before = written()
    assert compare("base", run, out=out, **QUICK) == first
    assert written()[0] == before[0] and written()[1] > before[1]
    assert compare("base", run, out=out, **QUICK | {"steps": 1}).hashes != first.hashes
    assert written()[0] > before[0]


def test_image_to_video_starts_from_each_held_out_clips_first_frame(
    quick_train, wan5b, tmp_path, monkeypatch
):
    run, out = quick_train(model=wan5b, image_share=1.0), tmp_path / "out"
    images, real = [], Tuned.generate
    monkeypatch.setattr(Tuned, "generate", lambda *args: images.append(args[-1]) or real(*args))
    compare("base", run, out=out, **QUICK)
    first = read_video(out / videos(out, REFERENCE)[0]["path"]).frames[:1].astype(int)
    assert len(images) == 2 and all(np.abs(image - first).mean() < 3 for image in images)


def test_it_compares_a_runs_checkpoints(quick_train, tmp_path):
    run = quick_train(heldout=2)
    results = compare("base", run, out=tmp_path / "out", checkpoints=True, **QUICK)
    assert list(results.verdicts) == sorted(path.stem for path in (run / "checkpoints").iterdir())


def test_a_clip_in_which_nothing_moves_has_no_order_contrast(quick_train, world_clips, tmp_path):
    frames = read_video(world_clips / "near/0.mp4").frames
    for name, clip in ("still", np.full_like(frames, 90)), ("moving", frames[::-1]):
        write_video(Video(clip, 8), tmp_path / f"reference/{name}.mp4")
        (tmp_path / f"reference/{name}.txt").write_text(name)
    compare("base", quick_train(), out=tmp_path / "out", reference=tmp_path / "reference", **QUICK)
    contrast = read_scores(tmp_path / "out/scores.csv").of("run", "order_contrast")["0"]
    assert abs(contrast["still"]) < 1e-6 < abs(contrast["moving"])


def test_clips_that_were_trained_on_are_no_reference(quick_train, world_clips, tmp_path):
    some, every = quick_train("some", heldout=2), quick_train("every", heldout=0)
    results = compare("base", some, out=tmp_path / "out", reference=world_clips, **QUICK)
    assert results.effects[0].pairs == 2 and "are left out: 4" in results.notes[0]
    with pytest.raises(InputError, match="kept out of training"):
        compare("base", every, out=tmp_path / "out", reference=world_clips)


def test_domains_come_from_held_out_clips_or_a_prompt_file(quick_train, tmp_path):
    def prompts(run, out, **options):
        results = compare(run, "base", out=tmp_path / out, metric="sharpness", **QUICK, **options)
        notes = [note for note in results.notes if "domain" in note]
        return {row[1]: row[2] for row in results.summary.cells[1:]}, notes

    run = quick_train(heldout=3)
    assert prompts(run, "clips") == ({"(all)": "3", "far": "1", "near": "2"}, [])
    (tmp_path / "prompts.txt").write_text("a\n# Domain: yard\nb\n# a remark\nb\n")
    expected = {"(all)": "3", "(other)": "1", "yard": "2"}
    assert prompts(run, "file", prompts=tmp_path / "prompts.txt") == (expected, [])
    _, notes = prompts(quick_train("one", heldout=1), "absent")
    assert notes == ["No prompt is from these domains: near."]


def test_notes_name_a_lora_that_may_have_seen_the_reference_and_a_lost_domain(
    quick_train, wan21, world_clips, tmp_path
):
    lora = tmp_path / "lora.safetensors"
    export(quick_train(), out=lora)
    save_file({k: 2 * v for k, v in load_file(lora).items()}, lora)  # as another trainer's file
    options = {"reference": world_clips, **QUICK, "max_clips": 1, "frames": 5, "size": "32x32"}
    results = compare("base", lora, out=tmp_path / "out", model=wan21, **options)
    assert "Not all the clips that lora was trained on are known" in results.notes[0]
    [kept] = json.loads((tmp_path / "out/comparison.json").read_text())["domains"].values()
    [lost] = {"near", "far"} - {kept}
    assert (
        f"--max-clips 1 leaves no clip of these domains: {lost}. Raise it to 6" in results.notes[1]
    )


def test_runs_of_different_models_or_with_lost_clips_are_refused(
    quick_train, wan5b, own_clips, tmp_path
):
    first, second = quick_train("first", own_clips), quick_train("second", model=wan5b)
    with pytest.raises(InputError, match="different models"):
        compare(first, second, out=tmp_path / "out")
    shutil.rmtree(own_clips)
    with pytest.raises(InputError, match="no longer at"):
        compare("base", first, out=tmp_path / "out")


def test_too_few_held_out_clips_are_redrawn_and_said(quick_train, tmp_path, capsys):
    run = quick_train(heldout=1)
    results = compare("base", run, out=tmp_path / "out", **QUICK)
    assert "Generating 3 videos with" in capsys.readouterr().err
    assert "3 draws of noise on 1 clip" in results.figures
    losses = read_scores(tmp_path / "out/scores.csv").of("run", "heldout_motion_loss")["0"]
    assert len(set(losses.values())) == 3
    assert re.search(r"too few clips to judge.*--reference.*--heldout", str(results))

    run = quick_train("enough", heldout=4)
    assert "too few clips" not in str(compare("base", run, out=tmp_path / "more", **QUICK))


def test_only_a_fine_tune_against_base_without_clips_may_change_the_motion(quick_train, tmp_path):
    run, prompts = quick_train(heldout=2), tmp_path / "prompts.txt"
    prompts.write_text("a red block")

    def tuned_from(*sides, **options):
        results = compare(*sides, out=tmp_path / "out", **QUICK, **options)
        table = shutil.copy(tmp_path / "out/scores.csv", tmp_path)
        again = report(table, control=results.control, out=tmp_path / "again")
        assert again.sentences == results.sentences
        found = read_scores(tmp_path / "again/scores.csv").tuned_from
        assert ("--reference CLIPS" in str(results)) == bool(found)
        return found

    assert tuned_from("base", run, prompts=prompts) == {"run": "base"}
    assert tuned_from(run, run, prompts=prompts) == tuned_from("base", run) == {}
