"""A run survives SIGKILL at any moment, a full disk, and damage to its files."""

import multiprocessing
import os
import shutil
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from motiontune import InputError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")

SETTINGS = {"preset": "full", "steps": 20, "batch_size": 2, "previews": 0, "max_frames": 9}


def same_weights(one, other):
    weights = [load_file(run / "adapter.safetensors") for run in (one, other)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@posix
def test_twenty_kills_end_in_the_weights_of_an_unbroken_run(world_clips, wan21, tmp_path):
    # The fork server imports torch once, so each kill lands in the work and not in start-up.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["motiontune.workflows.train.plan"])
    cache = os.environ["MOTIONTUNE_CACHE"]

    def start(name):
        program = (
            f"import os, motiontune; os.environ['MOTIONTUNE_CACHE'] = {f'{cache}/{name}'!r}\n"
            f"motiontune.train({str(world_clips)!r}, out={str(tmp_path / name)!r}, "
            f"model={str(wan21)!r}, **{SETTINGS})"
        )
        process = processes.Process(target=exec, args=(program,))
        process.start()
        return process

    def files_written():
        """Grows through preparation, training and saving, however fast the machine is."""
        log = tmp_path / "killed/metrics.jsonl"
        lines = log.read_bytes().count(b"\n") if log.exists() else 0
        return lines + sum(len(names) for _, _, names in os.walk(f"{cache}/killed"))

    unbroken = start("unbroken")
    unbroken.join()
    total = 21 + sum(len(names) for _, _, names in os.walk(f"{cache}/unbroken"))
    random = np.random.default_rng(0)
    for moment in np.sort(random.choice(total - 3, 20, replace=False)):
        process, before = start("killed"), files_written()
        while process.is_alive() and files_written() <= max(moment, min(before, total - 4)):
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -9
    last = start("killed")
    last.join()
    assert (unbroken.exitcode, last.exitcode) == (0, 0)
    same_weights(tmp_path / "killed", tmp_path / "unbroken")
    logs = [(tmp_path / name / "metrics.jsonl").read_text() for name in ("killed", "unbroken")]
    assert logs[0] == logs[1]
    assert not list((tmp_path / "killed").rglob(".partial*"))


@posix
def test_a_full_disk_leaves_the_last_checkpoint_whole(quick_train):
    import resource

    run = quick_train()
    state = (run / "state.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(state) - 1, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*Free some space"):
            quick_train(steps=3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run / "state.safetensors").read_bytes() == state
    same_weights(quick_train(steps=3), quick_train("straight", steps=3))


def test_a_damaged_cache_is_rebuilt_to_the_same_result(quick_train, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
    first = quick_train("first", steps=1)
    for entry in filter(os.path.isfile, (tmp_path / "cache").rglob("*")):
        entry.write_bytes(entry.read_bytes()[:-11])
    same_weights(quick_train("second", steps=1), first)


@pytest.mark.parametrize("name", ["run.json", "state.safetensors"])
def test_a_truncated_file_of_a_run_is_named_and_nothing_is_lost(quick_train, name):
    run = quick_train(steps=1)
    weights = (run / "adapter.safetensors").read_bytes()
    (run / name).write_bytes((run / name).read_bytes()[:300])
    with pytest.raises(InputError, match=name):
        quick_train(steps=2)
    assert (run / "adapter.safetensors").read_bytes() == weights


def test_a_run_copied_without_hidden_files_resumes(quick_train, tmp_path):
    shutil.copytree(quick_train(steps=1), tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    same_weights(quick_train("copy"), quick_train())
