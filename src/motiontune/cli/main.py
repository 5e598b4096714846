"""`motiontune COMMAND …`: call the function of that name, print its result, set the exit status."""

import atexit
import gc
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from io import TextIOWrapper
from typing import NoReturn, cast

import motiontune
from motiontune.errors import InputError

COMMANDS = {
    "demo": "Teach the built-in model a new motion, and show before and after.",
    "check": "Say what training would do with each clip.",
    "train": "Fine-tune a model on captioned clips.",
    "generate": "Make a video from a prompt.",
    "export": "Write a run as a LoRA for diffusers and ComfyUI.",
    "score": "Measure videos made by any tool.",
    "compare": "Judge runs, LoRAs or videos against a control.",
    "study": "Train presets over several seeds, then compare them.",
    "report": "Make the statistics and the page from a table of scores.",
    "rate": "Prepare blinded A/B ratings, and tally the answers.",
    "edit": "Change the action in a video, and keep who and what is in it.",
    "train-editor": "Train a model to take its action from a demonstration.",
    "world": "Simulate clips with captions and exact tracks.",
}
BAD_INPUT, INTERRUPTED = 2, 130


def main() -> NoReturn:
    # A scheduler's SIGTERM should unwind as Ctrl-C does, so that no scratch file stays behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # For odd file names.
    # Full garbage collections would slow the import of torch, and free almost nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    finished: list[int] = []
    atexit.register(_leave, finished)  # Handlers run in reverse order, so this one runs last.
    finished.append(run(sys.argv[1:]))
    sys.exit(finished[0])


def _leave(finished: list[int]) -> None:
    """End a finished command with its status, and without Python's teardown.

    Teardown takes a second once torch is loaded. It can also abort a finished torchrun worker, if
    one of gloo's threads frees a tensor during it.
    """
    if finished:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(finished[0])


def run(arguments: Sequence[str]) -> int:
    try:
        print(_answer(arguments), end="", flush=True)
    except InputError as error:
        print(f"motiontune: {error}", file=sys.stderr)
        return BAD_INPUT
    except PermissionError as error:
        print(f"motiontune: {error.filename}: {error.strerror}. Check its owner.", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("motiontune: main memory ran out. Free some, or use smaller inputs.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("motiontune: stopped.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # A program such as `head` has stopped reading the output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _answer(arguments: Sequence[str]) -> str:
    if not arguments or arguments[0] in ("-h", "--help"):
        return f"{_overview()}\n"
    if arguments[0] == "--version":
        from importlib.metadata import version

        return f"motiontune {version('motiontune')}\n"
    if arguments[0] == "--complete":
        return "".join(f"{word}\n" for word in _completions())

    from motiontune.cli.calls import parse_call
    from motiontune.cli.results import as_document, as_text
    from motiontune.progress import SPEAKS
    from motiontune.settings import choose

    name = choose("command", arguments[0], COMMANDS)
    call = parse_call(function_of(name), arguments[1:])
    with redirect_stdout(sys.stderr):  # What a library prints must not end up in the JSON.
        result = call.function(*call.positional, **call.options)
    if not SPEAKS:
        return ""
    if call.json:
        return json.dumps(as_document(result, call.options), indent=2, allow_nan=False) + "\n"
    return as_text(result, call.options) + "\n"


def function_of(command: str) -> Callable[..., object]:
    return getattr(motiontune, command.replace("-", "_"))


def _completions() -> list[str]:
    """The words that bash should offer after Tab. If there are none, it offers file names."""
    line = os.environ.get("COMP_LINE", "")
    typed = line[: int(os.environ.get("COMP_POINT", len(line)))]
    *before, begun = re.split(r"\s+", typed.lstrip())
    words = list(COMMANDS) if len(before) == 1 else []
    if before[1:] and before[1] in COMMANDS and begun.startswith("-"):
        from motiontune.cli.arguments import arguments_of

        words = [argument.spelling for argument in arguments_of(function_of(before[1]))]
    return [word for word in words if word.startswith(begun)]


def _overview() -> str:
    summary = (motiontune.__doc__ or "").partition("\n")[0]
    commands = "\n".join(f"  {name:<14}{sentence}" for name, sentence in COMMANDS.items())
    return (
        f"usage: motiontune COMMAND [OPTIONS]\n\n{summary}\n\ncommands:\n{commands}\n\n"
        "`motiontune COMMAND --help` lists a command's options."
    )
