"""The functions inside someone else's program: in its threads, and in its modes of torch."""

import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from huggingface_hub import utils as hub

import motiontune
from motiontune import InputError


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def every_unusual_mode():
    with (
        torch.inference_mode(),
        torch.autocast("cpu"),
        default_dtype(torch.float64),
        torch.device("meta"),
    ):
        yield


def global_state():
    return (
        torch.get_rng_state().tolist(),
        pickle.dumps(np.random.get_state()),
        random.getstate(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.nn.Module.register_parameter,
        hub.are_progress_bars_disabled(),
    )


@pytest.fixture
def train_and_generate(quick_train):
    def work(name):
        run = quick_train(name, preset="full", steps=1, frames=5, size="32x32")
        video = motiontune.generate("a block", run, frames=5, size="32x32", steps=2)
        return (run / "adapter.safetensors").read_bytes(), video.frames.tobytes()

    return work


def test_threads_get_the_videos_that_calls_in_turn_get():
    def generate(seed):
        return motiontune.generate("a ball", model="builtin", seed=seed, frames=1, steps=1).frames

    before = global_state()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(generate, range(4)))
    assert global_state() == before
    assert np.array_equal(together, [generate(seed) for seed in range(4)])


def test_the_callers_modes_change_no_result_and_its_state_is_left_alone(train_and_generate):
    expected = train_and_generate("plain")
    for mode in (torch.no_grad, every_unusual_mode):
        with mode():
            before = global_state()
            assert train_and_generate(mode.__name__) == expected
            assert global_state() == before


def test_a_refusal_leaves_the_callers_modes_too():
    with every_unusual_mode():
        before = global_state()
        with pytest.raises(InputError):
            motiontune.generate("a ball", seed=-1)
        assert global_state() == before


def test_the_first_use_of_a_function_leaves_pythons_random_state_alone():
    program = """
import random, motiontune
before = random.getstate()
motiontune.generate
assert random.getstate() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_download_bars_that_the_caller_hid_stay_hidden(wan21):
    hub.disable_progress_bars()
    try:
        motiontune.generate("a block", model=wan21, frames=1, steps=1)
        assert hub.are_progress_bars_disabled()
    finally:
        hub.enable_progress_bars()


def test_a_function_can_be_sent_to_a_process_pool():
    assert pickle.loads(pickle.dumps(motiontune.generate)) is motiontune.generate
