import json
import shutil
import subprocess
import sys
import time

import pytest

from motiontune import InputError, study
from motiontune.training.memory.planner import MemoryPlanner
from motiontune.workflows.study import job as study_job
from motiontune.workflows.study.settings import StudySettings

TINY = """
[train]
steps = 2
batch_size = 1
frames = 5
size = "32x32"
heldout = 2

[compare]
steps = 1
metrics = ["klt"]
"""


def record(run):
    return json.loads((run / "run.json").read_text())


@pytest.fixture
def config(tmp_path):
    def config(text=""):
        head, _, tables = text.partition("[screen")
        (tmp_path / "study.toml").write_text(head + TINY + (tables and "[screen") + tables)
        return tmp_path / "study.toml"

    return config


def test_four_presets_by_three_seeds_resume_after_a_kill_to_the_same_result(
    world_clips, config, tmp_path
):
    straight, killed = tmp_path / "straight", tmp_path / "killed"
    expected = study(world_clips, out=straight, config=config())
    assert list(expected.verdicts) == ["predict", "feedback", "full"]
    assert {tuple(effect.seeds) for effect in expected.effects if effect.metric == "motion"} == {
        ("0", "1", "2")
    }
    runs = list((straight / "runs").iterdir())
    assert len(runs) == 12 and len({record(run)["hashes"]["init"] for run in runs}) == 1

    command = ["-m", "motiontune", "study", world_clips, "--out", killed, "--config", config()]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        while (
            process.poll() is None and not (killed / "runs/predict-seed-2/metrics.jsonl").exists()
        ):
            time.sleep(0.01)
        process.kill()
    assert (killed / "runs/predict-seed-1").exists() and not (killed / "results.json").exists()
    study(world_clips, out=killed, config=config())
    for name in ("scores.csv", "results.json"):
        assert (killed / name).read_bytes() == (straight / name).read_bytes()


def test_screens_are_marked_and_kept_apart(world_clips, wan21, config, tmp_path):
    text = 'presets = ["flow", "full"]\nseeds = [0]\n[screen.sweep]\ntap = [1]\nblockwise = [true]'
    out = tmp_path / "out"
    results = study(world_clips, out=out, config=config(text), model=wan21)
    assert list(results.verdicts) == ["full"] and not results.screen
    assert "screen" not in (out / "scores.csv").read_text()
    screens = json.loads((out / "screens/results.json").read_text())
    assert screens["screen"] and "confirm nothing" in screens["notes"][-1]
    assert list(screens["verdicts"]) == ["screen: full", "screen: tap=1", "screen: blockwise=True"]
    settings = record(out / "screens/runs/screen-tap=1-seed-100")["settings"]
    assert (settings["preset"], settings["tap"], settings["blockwise"]) == ("full", 1, False)


def test_longer_runs_keep_the_warm_start_that_they_began_from(world_clips, wan21, config, tmp_path):
    options = {
        "out": tmp_path / "out",
        "config": config(),
        "presets": ["base", "flow"],
        "seeds": [0],
    }
    assert study(world_clips, model=wan21, **options).primary_metric == "heldout_motion_loss"
    study(world_clips, steps=3, **options)
    assert record(tmp_path / "out/warm-start")["settings"]["steps"] == 2
    assert record(tmp_path / "out/runs/flow-seed-0")["settings"]["steps"] == 3
    with pytest.raises(InputError, match="--warm-steps 2"):
        study(world_clips, warm_steps=5, **options)


def test_a_dropped_seed_stays_on_record(world_clips, wan21, config, tmp_path):
    options = {"config": config(), "presets": ["base", "flow"], "warm_steps": 0, "model": wan21}
    study(world_clips, out=tmp_path / "out", seeds=[0, 1], **options)
    results = study(world_clips, out=tmp_path / "out", seeds=[1], **options)
    assert any("seeds since dropped: 0." in note for note in results.notes)


def test_a_model_that_changes_stops_the_study_before_its_next_run(
    world_clips, wan21, config, tmp_path, monkeypatch
):
    model = shutil.copytree(wan21, tmp_path / "model")

    def train(*_, **__):
        with (model / "transformer/config.json").open("a") as file:
            file.write("\n")

    monkeypatch.setattr(study_job, "train", train)
    monkeypatch.setattr(study_job, "open_run", lambda _: None)
    with pytest.raises(InputError, match="has changed since the study began"):
        study(world_clips, out=tmp_path / "out", config=config(), model=model)


def test_the_free_memory_decides_the_micro_batches_once(
    world_clips, wan21, config, tmp_path, monkeypatch
):
    def sizes(**options):
        out = tmp_path / "out"
        study(world_clips, out=out, config=config(), model=wan21, batch_size=2, **options)
        return [record(run)["settings"]["micro_batch_size"] for run in sorted(out.glob("runs/*"))]

    affordable = iter([2, 1, 1])
    monkeypatch.setattr(MemoryPlanner, "affordable_clips", lambda *_: next(affordable))
    options = {"seeds": [0], "warm_steps": 0}
    assert sizes(presets=["full", "portable"], **options) == [2, 2]
    # Runs that are under way resume as they began.
    assert sizes(presets=["flow", "full", "portable"], **options) == [1, 2, 2]


def test_a_screen_of_the_batch_size_does_not_take_the_controls_micro_batch(
    world_clips, wan21, config, tmp_path
):
    screen = config('warm_steps = 0\n[screen]\npreset = "flow"\nsweep = {batch_size = [4]}')
    study(world_clips, out=tmp_path / "out", config=screen, model=wan21)
    runs = [record(run)["settings"] for run in tmp_path.glob("out/screens/runs/*")]
    assert {run["batch_size"]: run["micro_batch_size"] for run in runs} == {1: 1, 4: 4}


def test_a_study_says_if_its_earlier_runs_found_other_clips(own_clips, wan21, config, tmp_path):
    options = {"out": tmp_path / "out", "config": config(), "model": wan21, "warm_steps": 0}
    study(own_clips, presets=["base", "flow"], seeds=[0], **options)
    [run] = tmp_path.glob("out/runs/*")
    (run / "run.json").write_text(json.dumps(record(run) | {"format_version": 1}))
    shutil.copy(own_clips / "near/0.mp4", own_clips / "bare.mp4")
    (own_clips / "default.txt").write_text("a block")
    results = study(own_clips, presets=["flow", "portable"], seeds=[0], **options)
    assert "began under an earlier release" in str(results)


def test_a_dry_run_adds_up_the_runs_and_says_what_will_judge_them(
    world_clips, wan21, config, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "motiontune.workflows.train.job.LoraJob.estimate",
        lambda job: job.plan.estimate(seconds=job.plan.steps),
    )
    options = {"presets": ["base", "flow"], "warm_steps": 10, "metric": "heldout_loss"}
    planned = study(
        world_clips, out=tmp_path / "out", config=config(), model=wan21, dry_run=True, **options
    )
    assert (planned.runs, planned.seconds) == (3, 10 + 3 * 2)
    assert "held-out clips: 2." in str(planned)


def test_a_dry_run_says_each_warning_once(own_clips, wan21, config, tmp_path, capsys):
    (own_clips / "near/0.txt").unlink()
    (own_clips / "far/metadata.csv").write_text("video,prompt,timestamp\n4.mp4,a block,1-2")
    study(own_clips, out=tmp_path / "out", config=config(), model=wan21, dry_run=True)
    said = capsys.readouterr().err
    assert said.count("near/0.mp4: Not used") == said.count("look like a range") == 1


@pytest.mark.parametrize(
    ("line", "model", "message"),
    [
        ("low_guidance = 2.0", "wan21", "no low-noise expert"),
        ("from_image = true", "wan21", "from text alone"),
        ('from_image = true\nprompts = "paper"', "wan5b", "needs clips"),
    ],
)
def test_what_the_model_cannot_sample_is_refused_before_any_training(
    world_clips, tmp_path, request, line, model, message
):
    (tmp_path / "study.toml").write_text(TINY + line)
    options = {"config": tmp_path / "study.toml", "model": request.getfixturevalue(model)}
    with pytest.raises(InputError, match=message):
        study(world_clips, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_papers_study_has_its_seeds_and_its_sampling():
    paper = StudySettings.gather("paper", train={"steps": 7}, compare={})
    assert (paper.seeds[0], paper.warm_steps, len(paper.confirmed)) == (20260926, 10_000, 4)
    assert (paper.training["steps"], paper.training["equal_domains"]) == (7, True)
    assert (paper.comparing.prompts, paper.comparing.steps) == ("paper", 12)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {"presets": ["flow", "ful"]}, "Did you mean 'full'"),
        ("", {"presets": ["full"]}, "a control and a contender"),
        ("", {"seeds": [1, 1]}, "seeds repeat"),
        ("", {"seeds": [-1]}, "seed cannot be -1"),
        ("", {"preset": "full"}, "Use --presets"),
        ("", {"prompts": "nowhere.txt"}, "no prompt file"),
        ("", {"metric": "heldout_loss"}, "with --reference"),
        ("", {"metric": "vbench_imaging_quality"}, "--vbench"),
        ("", {"metrics": ["fvd"]}, "needs real clips"),
        ("", {"reference": "nowhere"}, "no reference clips at"),
        ("sedes = [1]", {}, "Did you mean 'seeds'"),
        ("[screen.sweep]\ntapp = [1]", {}, "Did you mean 'tap'"),
        ("[screen.sweep]\ntap = [1, 99]", {}, "tap cannot be 99"),
        ("[screen.sweep]\ntap = [1, 1]", {}, "once"),
        ("[screen]\nseed = 0\nsweep.tap = [1]", {}, "both choose a setting and confirm"),
    ],
)
def test_a_mistake_is_refused_before_any_training(
    world_clips, config, tmp_path, text, options, message
):
    with pytest.raises(InputError, match=message):
        study(world_clips, out=tmp_path / "out", config=config(text), **options)
    assert not (tmp_path / "out").exists()


def test_only_a_run_with_steps_left_says_its_plan(world_clips, wan21, config, tmp_path, capsys):
    def said(*seeds):
        options = {"presets": ["base", "flow"], "seeds": seeds, "warm_steps": 0, "model": wan21}
        study(world_clips, out=tmp_path / "out", config=config(), **options)
        err = capsys.readouterr().err
        return [err.count(words) for words in ("to train on", "Expect a time", "Already trained")]

    assert said(0) == [1, 1, 0]
    assert said(0, 1) == [1, 1, 1]
