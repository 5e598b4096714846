"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch.optim import Optimizer

from motiontune.backbone.runtime.compiling import compiled
from motiontune.errors import InputError, Stopped
from motiontune.progress import bar, say, stop_requested
from motiontune.training import workers
from motiontune.training.average import Average
from motiontune.training.objective import B, Objective
from motiontune.training.runs.history import History, LogLine, read_history
from motiontune.training.state import State
from motiontune.training.step import Feed, faulty_samples, step_gradient
from motiontune.training.stopping import has_stopped_improving

MAX_SKIPPED_IN_A_ROW = 5
SAVE_SECONDS = 300
_FALL = 0.7


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    rate: Callable[[int], float] = lambda step: 1.0
    """What multiplies each optimiser's learning rate at a step. Steps count from 1."""
    max_norm: float = 1.0
    averaged: bool = False
    """Whether to evaluate, publish and show a running average instead of the latest weights."""
    recomputed: int = 0
    """How many blocks recompute their activations."""
    compiled: bool = False
    """Whether the steps' blocks are compiled. Evaluation is too short to be worth compiling."""
    share: int | None = None
    """How many samples a worker takes at a time. By default the whole batch."""
    evaluations: int = 10
    """How often to evaluate after step 0. The last time is after the last step."""
    precision: str = "fp32"
    """The number format, for the error that is raised if the loss stops being finite."""
    stop_by: str | None = None
    """A held-out loss in the log. Once it has stopped improving, training ends before `steps`."""

    def evaluates(self, step: int) -> bool:
        return step % math.ceil(self.steps / self.evaluations) == 0 or step == self.steps

    def has_ended(self, log: Sequence[LogLine]) -> bool:
        is_learned = self.stop_by is not None and has_stopped_improving(log, self.stop_by)
        return is_learned or log[-1]["step"] == self.steps

    def saves(self, step: int) -> bool:
        return step % max(self.steps // 10, 1) == 0 or self.evaluates(step)


def rise_and_fall(step: int, steps: int, rise: int = 20) -> float:
    """A `Schedule.rate` that rises to 1 in `rise` steps, and falls to 0 over the last 70%."""
    return min(step / rise, 1, (steps + 1 - step) / (_FALL * steps))


def fit(
    objective: Objective[B],
    optimisers: Sequence[Optimizer],
    schedule: Schedule,
    folder: Path,
    *,
    evaluate: Callable[[], Mapping[str, float]] = dict,
    publish: Callable[[Sequence[LogLine]], None] = lambda records: None,
    show: Callable[[Sequence[LogLine]], None] = lambda records: None,
    watch: Callable[[LogLine], None] = lambda record: None,
) -> list[LogLine]:
    """Train until `schedule` ends, from the state in `folder` if it has one.

    Ctrl-C, SIGTERM and `Reporter.stop` finish the step, save, and raise `Stopped`. Only the first
    worker calls the four functions.

    Args:
        evaluate: Measures the weights as they stand, for that step's line of `metrics.jsonl`.
        publish: Writes the files that users need, given the log so far. It is called before each
            save, so those files are never older than the saved state.
        show: Does slow work that resuming does not need, at the start and after each save.
        watch: Takes each new line of `metrics.jsonl`.
    """
    average = Average(objective.parameters if schedule.averaged else {})
    state = State(folder, objective.parameters, optimisers, average.weights)
    done = state.load()
    if len(set(workers.gather(done, "resuming"))) > 1:
        raise InputError(f"The workers see different files in {folder}. Use a folder they share.")
    rates = [(group, group["lr"]) for each in optimisers for group in each.param_groups]
    history = History(folder, done, watch) if workers.is_first() else None

    def record(step: int, logs: Mapping[str, float], save: bool) -> None:
        if history is None:
            return
        if not save:
            history.append({"step": step, **logs})
            return
        with average.in_place():
            measured = evaluate() if schedule.evaluates(step) else {}
            history.append({"step": step, **logs, **measured})
            history.sync()
            publish(history.records)
        state.save(step)

    def display() -> None:
        if history is not None:
            with average.in_place():
                show(history.records)

    def has_ended() -> bool:
        """Only the first worker has the log, so all of them must ask at the same steps."""
        return any(workers.gather(history and schedule.has_ended(history.records), "training"))

    if done is None:
        record(done := 0, {}, save=True)
    display()
    feed = Feed(objective, schedule.share, end=schedule.steps * schedule.batch_size)
    skipped, saved_at = 0, time.monotonic()
    with (
        _stop_requests() as stop,
        bar("Training", schedule.steps, done, stoppable=False) as progress,
    ):
        for step in range(done + 1, schedule.steps + 1):
            for group, rate in rates:
                group["lr"] = rate * schedule.rate(step)
            with compiled(schedule.compiled):
                logs, suspects = _update(objective, feed, optimisers, schedule, step)
            average.update(step)
            skipped = skipped + 1 if suspects else 0
            if suspects:
                _report_skip(step, suspects, skipped, schedule.precision)
            progress.advance(note=" ".join(f"{k} {v:.3f}" for k, v in list(logs.items())[:1]))

            stopping = any(workers.gather(stop.is_set() or stop_requested(), "training"))
            due = schedule.saves(step) or time.monotonic() - saved_at > SAVE_SECONDS
            record(step, logs, save=stopping or due)
            if stopping:
                say(f"Saved at step {step}. The same command resumes from there.")
                workers.gather(None, "saving")
                raise Stopped
            if due:
                saved_at = time.monotonic()
                display()
            if schedule.stop_by and schedule.evaluates(step) and has_ended():
                break
    workers.gather(None, "saving")
    return read_history(folder)


def _update(
    objective: Objective[B],
    feed: Feed[B],
    optimisers: Sequence[Optimizer],
    schedule: Schedule,
    step: int,
) -> tuple[dict[str, float], list[str]]:
    """Take one step. Returns its logs, and the samples at fault if it had to be skipped."""
    samples = range((step - 1) * schedule.batch_size, step * schedule.batch_size)
    gradient = step_gradient(objective, samples, schedule.recomputed, feed)
    norm = gradient.flat.norm()
    logs = {**gradient.logs, "gradient_norm": norm.item()}
    if not all(map(math.isfinite, logs.values())):
        return logs, faulty_samples(objective, samples, schedule.recomputed) or ["the batch"]

    gradient.flat.mul_((schedule.max_norm / (norm + 1e-6)).clamp(max=1))
    parameters = objective.parameters.values()
    parts = gradient.flat.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view(parameter.shape)
    for optimiser in optimisers:
        optimiser.step()
        optimiser.zero_grad()
    return logs, []


def _report_skip(step: int, suspects: list[str], in_a_row: int, precision: str) -> None:
    fault = f"The loss or its gradient is not finite at step {step}, on {', '.join(suspects)}"
    if in_a_row >= MAX_SKIPPED_IN_A_ROW:
        raise InputError(
            f"{fault}, in {precision}, and for {in_a_row} steps in a row. The saved weights are "
            "sound. Start a new run with a lower --lr, or without those clips."
        )
    say(f"{fault}. That update is skipped.")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets this event. A second one has its usual effect."""
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        stop.set()
        restore()

    for number in numbers:
        signal.signal(number, note)
    try:
        yield stop
    finally:
        restore()
