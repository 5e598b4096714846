"""Telling the user what is going on, on stderr, so that stdout holds only the result."""

import os
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import ModuleType

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 30
SPEAKS = os.environ.get("RANK", "0") == "0"
"""Of the workers that `torchrun` starts, only the first reports progress and results."""
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not SPEAKS)
_said: set[Hashable] = set()


def say(text: str) -> None:
    _console.print(text, soft_wrap=True)


def is_news(subject: Hashable) -> bool:
    """True the first time that a job asks about `subject`, so that a note is said once."""
    known = subject in _said
    _said.add(subject)
    return not known


def forget_what_was_said() -> None:
    _said.clear()


def say_once(*lines: str) -> None:
    """Those lines that this job has not said yet. A study plans the same clips for every run."""
    for line in filter(is_news, lines):
        say(line)


def counted(count: int, noun: str) -> str:
    """Such as "1 clip" or "2 clips"."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def in_words(frames: int, size: tuple[int, int], fps: float) -> str:
    """A video's shape, with its sides named, since many tools put the width first."""
    return f"{counted(frames, 'frame')} at {fps:.4g} fps, {size[0]} high and {size[1]} wide"


def clock(seconds: float) -> str:
    """A duration as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


class Bar:
    """A bar with the time left. Where stderr is a log, it writes a line now and then instead."""

    def __init__(self, display: Progress, description: str, total: int, done: int) -> None:
        self._display = display
        self._task = display.add_task(description, total=total, completed=done, note="")
        self._logged = time.monotonic()

    def advance(self, count: int = 1, note: str = "") -> None:
        self._display.update(self._task, advance=count, note=note)
        if not _console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            task = self._display.tasks[0]
            left = f", {clock(task.time_remaining)} left" if task.time_remaining else ""
            say(f"{task.description}: {task.completed:.0f}/{task.total}{left} {note}".rstrip())


@contextmanager
def bar(description: str, total: int, done: int = 0) -> Iterator[Bar]:
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=_console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=300,
        disable=not _console.is_terminal,
    ) as display:
        yield Bar(display, description, total, done)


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
