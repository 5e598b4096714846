from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import motiontune
from motiontune import Message, Progress, Reporter, Stopped


def test_another_thread_follows_a_run_and_stops_it_and_it_resumes_exactly(quick_train, capsys):
    straight = quick_train("straight", steps=25)
    capsys.readouterr()
    events, reached, answered = [], Event(), Event()

    def follow(event):
        events.append(event)
        if isinstance(event, Progress) and (event.task, event.done) == ("Training", 5):
            reached.set()
            answered.wait(60)

    def train():
        with reporter:
            quick_train("stopped", steps=25)

    reporter = Reporter(follow)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(train)
        assert reached.wait(600)
        reporter.stop()
        answered.set()
        assert isinstance(job.exception(), Stopped)
    steps = [e.done for e in events if isinstance(e, Progress) and e.task == "Training"]
    assert steps == [0, 1, 2, 3, 4, 5]
    assert events[-1] == Message("Saved at step 5. The same command resumes from there.")
    assert capsys.readouterr().err == ""
    assert "Stopped" in (straight.with_name("stopped") / "report.html").read_text()

    with reporter:  # Its request to stop has lapsed.
        resumed = quick_train("stopped", steps=25)
    for name in ("adapter.safetensors", "metrics.jsonl"):
        assert (resumed / name).read_bytes() == (straight / name).read_bytes()


def test_sampling_stops_between_steps_and_writes_nothing(wan21, tmp_path):
    steps = []

    def stop_after_two(event):
        if isinstance(event, Progress) and event.task == "Sampling":
            steps.append(event.done)
            if event.done == 2:
                reporter.stop()

    with Reporter(stop_after_two) as reporter, pytest.raises(Stopped):
        motiontune.generate("a block", model=wan21, steps=9, out=tmp_path / "a.mp4")
    assert steps == [0, 1, 2] and not (tmp_path / "a.mp4").exists()
