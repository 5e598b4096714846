import sys

import pytest

from motiontune import InputError
from motiontune.training.runs.history import read_history


def test_tensorboard_gets_the_log_and_a_resumed_run_continues_it(quick_train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    quick_train(dashboard="tensorboard")
    run = quick_train(dashboard="tensorboard", steps=3)
    found = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("flow_loss")
    wanted = {line["step"]: line["flow_loss"] for line in read_history(run)[1:]}
    assert {event.step: event.value for event in found} == pytest.approx(wanted)
    assert len(wanted) == 3


def test_wandb_gets_numbers_and_no_word_or_path_of_the_users(quick_train, wan21, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run = quick_train(dashboard="wandb", trigger="s3cret")
    [stream] = (file.read_bytes() for file in run.glob("wandb/offline-*/*.wandb"))
    assert repr(read_history(run)[-1]["flow_loss"]).encode() in stream
    for private in "s3cret", "block slides", ".mp4", str(wan21):
        assert private.encode() not in stream


def test_none_is_used_unless_asked_and_a_missing_one_is_named_at_once(quick_train, monkeypatch):
    for name in "wandb", "tensorboard":
        monkeypatch.setitem(sys.modules, name, None)
    assert not {"tensorboard", "wandb"} & {path.name for path in quick_train().iterdir()}
    with pytest.raises(InputError, match=r"motiontune\[wandb\]"):
        quick_train("other", clips="nowhere", dashboard="wandb")
