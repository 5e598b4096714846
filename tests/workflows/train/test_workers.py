"""Several workers, over gloo on this machine's loopback."""

import csv
import json
import os
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

import motiontune
from motiontune.training.runs.history import read_history

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")

LOCAL = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
STUDY = """
presets = ["flow", "full"]
seeds = [0]

[compare]
steps = 1
metrics = ["klt"]

[train]
steps = 2
batch_size = 2
micro_batch_size = 1
frames = 5
size = "32x32"
heldout = 2
device = "cpu"
"""


def torchrun(port, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    command, env = [*launcher, *address, "-m", "motiontune", *arguments], {**os.environ, **LOCAL}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def scores(study):
    rows = csv.DictReader((study / "scores.csv").read_text().splitlines())
    names = "variant", "seed", "prompt", "metric"
    return {tuple(map(row.get, names)): float(row["value"] or "nan") for row in rows}


@pytest.fixture
def arguments(world_clips, wan21, tmp_path):
    settings = "--preset full --batch-size 6 --micro-batch-size 2 --previews 0 --warmup-steps 0"
    places = ["--model", str(wan21), "--out", str(tmp_path / "shared")]
    return ["train", str(world_clips), *places, *settings.split(), "--device", "cpu"]


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.fixture
def start_worker(arguments, port):
    """One of two, with no launcher that would end the other."""
    started = []

    def start(rank, patience=120, command=(*arguments, "--steps", "100000")):
        program = (
            f"from motiontune.training import workers; workers.START_SECONDS = {patience}\n"
            "from motiontune.cli.main import main; main()"
        )
        place = {"MASTER_PORT": port, "WORLD_SIZE": "2", "RANK": str(rank)}
        command = [sys.executable, "-c", program, *command]
        env = {**os.environ, **LOCAL, **place}
        started.append(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        worker.communicate()


def test_two_workers_give_the_weights_of_one(arguments, port, quick_train, tmp_path):
    done = torchrun(port, *arguments, "--steps", "3", "--json")
    assert json.loads(done.stdout)["steps"] == 3

    alone = quick_train(preset="full", batch_size=6, micro_batch_size=2, steps=3, device="cpu")
    weights = [load_file(run / "adapter.safetensors") for run in (tmp_path / "shared", alone)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=0)


def test_workers_that_save_by_their_own_clocks_stop_early_together(arguments, port, tmp_path):
    program = (
        "import os, itertools; from motiontune.training import loop\n"
        "loop.SAVE_SECONDS = 1e9 * int(os.environ['RANK'])\n"
        "from motiontune.workflows.train.probes import Probes; rising = itertools.count(1)\n"
        "Probes.heldout = lambda self: {'heldout_loss': next(rising)}\n"
        "from motiontune.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, *arguments, "--steps", "20", "--early-stop"]
    command += ["--heldout", "4", "--frames", "5", "--size", "32x32"]
    place = {**os.environ, **LOCAL, "MASTER_PORT": port, "WORLD_SIZE": "2"}
    both = [subprocess.Popen(command, env={**place, "RANK": rank}) for rank in "01"]
    assert [worker.wait(300) for worker in both] == [0, 0]
    assert read_history(tmp_path / "shared")[-1]["step"] == 8


def test_a_study_that_loses_a_worker_resumes_under_torchrun_to_the_result_of_one(
    world_clips, wan21, port, start_worker, tmp_path, monkeypatch
):
    config, shared, alone = tmp_path / "study.toml", tmp_path / "shared", tmp_path / "alone"
    config.write_text(f"{STUDY}model = '{wan21}'")
    study = ["study", str(world_clips), "--out", str(shared), "--config", str(config)]
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))

    first, second = start_worker(0, command=study), start_worker(1, command=study)
    while first.poll() is None and not (shared / "runs/flow-seed-0/metrics.jsonl").exists():
        time.sleep(0.01)
    second.kill()
    messages = first.communicate(timeout=60)[1]
    assert first.returncode == 2 and "Another worker failed" in messages
    assert not (shared / "results.json").exists()

    done = torchrun(port, *study, "--json")
    assert done.stderr.count("Generating 2 videos") == 1  # the other worker made the other side
    expected = motiontune.study(world_clips, out=alone, config=config)
    assert json.loads(done.stdout)["verdicts"] == expected.verdicts
    for run in ("warm-start", "runs/flow-seed-0", "runs/full-seed-0"):
        weights = [load_file(each / run / "adapter.safetensors") for each in (shared, alone)]
        torch.testing.assert_close(*weights, atol=1e-5, rtol=0)
    assert scores(shared) == pytest.approx(scores(alone), rel=1e-3, nan_ok=True)


def test_when_a_worker_never_starts_the_other_exits_and_names_the_stage(start_worker):
    first = start_worker(0, patience=1)
    messages = first.communicate(timeout=300)[1]
    assert first.returncode == 2
    assert "while starting" in messages and "Traceback" not in messages


def test_when_a_worker_dies_the_other_exits_and_names_the_stage(start_worker, tmp_path):
    first, second = start_worker(0), start_worker(1)
    log = tmp_path / "shared/metrics.jsonl"
    while first.poll() is None and not (log.exists() and log.read_text().count("\n") > 2):
        time.sleep(0.1)
    second.kill()
    messages = first.communicate(timeout=60)[1]
    assert first.returncode == 2
    assert "while training" in messages and "Traceback" not in messages
    assert (tmp_path / "shared/state.safetensors").exists()


def test_two_workers_train_the_editor_that_one_does(bernini, port, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))  # So that no DINOv2 is fetched.
    motiontune.world(out=tmp_path / "pairs", pairs=8, seed=3)
    manifest = tmp_path / "pairs/pairs.jsonl"
    rows = (json.loads(line) | {"prompt": "a block"} for line in manifest.read_text().splitlines())
    manifest.write_text("\n".join(map(json.dumps, rows)))
    (config := tmp_path / "editor.toml").write_text(
        "steps = 2\nwarmup_steps = 2\nanchor_steps = 2\nbatch_size = 4\nmicro_batch_size = 2\n"
        f"gate = 0.9\nframes = 9\nreader = 'small'\ncheck_reader = false\nmodel = '{bernini}'"
    )
    torchrun(port, "train-editor", manifest, "--config", config, "--out", tmp_path / "two")
    motiontune.train_editor(manifest, config=config, out=tmp_path / "one")
    one, two = (load_file(tmp_path / name / "adapter.safetensors") for name in ("one", "two"))
    assert any(weight.any() for name, weight in one.items() if ".up." in name)
    torch.testing.assert_close(two, one)
