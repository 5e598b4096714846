"""Telling the user what is going on: on stderr, or as events for a program that calls us."""

import os
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, Token
from dataclasses import dataclass, replace
from datetime import timedelta
from threading import Event
from types import ModuleType
from typing import Self

from rich import progress as rich
from rich.console import Console

from motiontune.errors import Stopped

_LOG_SECONDS = 30
SPEAKS = os.environ.get("RANK", "0") == "0"
"""Of the workers that `torchrun` starts, only the first reports progress and results."""
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not SPEAKS)


@dataclass(frozen=True)
class Message:
    """Something that a command would print on stderr."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a task, such as "Training", has come."""

    task: str
    done: int
    total: int
    note: str = ""


class Reporter:
    """Follows the calls that one thread makes inside `with reporter:`, and can stop them.

    Args:
        on_event: Takes each `Message` and `Progress`. Without it, they go to stderr.
    """

    def __init__(self, on_event: Callable[[Message | Progress], object] | None = None) -> None:
        self.on_event = on_event
        self._stop = Event()
        self._entries: list[Token[Reporter]] = []

    def stop(self) -> None:
        """Make the call raise `Stopped`. Training first finishes its step and saves.

        Any thread may call this. The request lasts until the `with` block ends.
        """
        self._stop.set()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def __enter__(self) -> Self:
        self._entries.append(_reporter.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _reporter.reset(self._entries.pop())
        self._stop.clear()


_TO_STDERR = Reporter()
_reporter = ContextVar("reporter", default=_TO_STDERR)
_said: set[Hashable] = set()


def stop_requested() -> bool:
    return _reporter.get().stopping


def say(text: str) -> None:
    if on_event := _reporter.get().on_event:
        on_event(Message(text))
    else:
        _console.print(text, soft_wrap=True)


def say_once(*lines: str) -> None:
    """Say the lines that this job has not said yet. A study plans the same clips for every run."""
    for line in filter(is_news, lines):
        say(line)


def is_news(subject: Hashable) -> bool:
    """True the first time that a job asks about `subject`, so that a note is said once."""
    known = subject in _said
    _said.add(subject)
    return not known


def forget_what_was_said() -> None:
    _said.clear()


def counted(count: int, noun: str) -> str:
    """Such as "1 clip" or "2 clips"."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def in_words(frames: int, size: tuple[int, int], fps: float) -> str:
    """A video's shape, with its sides named, since many tools put the width first."""
    return f"{counted(frames, 'frame')} at {fps:.4g} fps, {size[0]} high and {size[1]} wide"


def clock(seconds: float) -> str:
    """A duration as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


@dataclass
class Bar:
    _progress: Progress
    _show: Callable[[Progress], object]
    _stoppable: bool

    def advance(self, count: int = 1, note: str = "") -> None:
        self._progress = replace(self._progress, done=self._progress.done + count, note=note)
        self._show(self._progress)
        if self._stoppable and stop_requested():
            raise Stopped


@contextmanager
def bar(task: str, total: int, done: int = 0, *, stoppable: bool = True) -> Iterator[Bar]:
    """Report a task's progress. One that is not `stoppable` checks `stop_requested` itself."""
    start, on_event = Progress(task, done, total), _reporter.get().on_event
    display: AbstractContextManager[Callable[[Progress], object]]
    display = nullcontext(on_event) if on_event else _on_stderr(start)
    with display as show:
        progress = Bar(start, show, stoppable)
        progress.advance(0)
        yield progress


@contextmanager
def _on_stderr(start: Progress) -> Iterator[Callable[[Progress], None]]:
    """Draw a bar with the time left. Where stderr is a log, write a line now and then instead."""
    display = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("{task.fields[note]}", markup=False),
        console=_console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=300,
        disable=not _console.is_terminal,
    )
    task = display.add_task(start.task, total=start.total, completed=start.done, note="")
    logged_at = time.monotonic()

    def show(now: Progress) -> None:
        nonlocal logged_at
        display.update(task, completed=now.done, note=now.note)
        if not _console.is_terminal and time.monotonic() - logged_at > _LOG_SECONDS:
            logged_at, seconds = time.monotonic(), display.tasks[0].time_remaining
            left = f", {clock(seconds)} left" if seconds else ""
            say(f"{now.task}: {now.done}/{now.total}{left} {now.note}".rstrip())

    with display:
        yield show


@contextmanager
def without_bars(*libraries: ModuleType) -> Iterator[None]:
    """Hide the bars that diffusers and transformers draw as they load weights."""
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars

    downloads_hidden = are_progress_bars_disabled()
    shown = [each.logging for each in libraries if each.logging.is_progress_bar_enabled()]
    for logging in shown:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        for logging in shown:
            logging.enable_progress_bar()
        if downloads_hidden:  # The switch of transformers turns the hub's bars on too.
            disable_progress_bars()
