"""Every command on the built-in model, by the command line and by Python, on two sizes of input.

Each call starts with an empty cache. Python's time leaves out the imports, which a program pays
once and the command line pays each time. `demo` has one size, and is timed in the README.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tyro

from motiontune.cli.calls import parse_call
from motiontune.cli.main import function_of

SIZES = {"small": 1, "large": 8}


def script(scale: int) -> Iterator[str]:
    """Later commands read what earlier ones wrote. `scale` multiplies the work of each."""
    model, clips = "--model builtin", 6 * scale
    yield f"world --out clips --clips {clips}"
    yield f"check clips {model} --out checked"
    yield f"train clips {model} --out run --steps {2 * scale} --previews 0 --rank {4 * scale}"
    yield f"generate block --run run --out video.mp4 --steps {16 * scale}"
    yield "export run --out motion.safetensors"
    yield "score clips"
    yield f"compare base run --out verdict --max-clips {scale} --reference clips"
    yield "report verdict/scores.csv --control base --out table"
    yield "rate verdict"
    yield f"study clips {model} --out study --presets flow portable --seeds 0 --steps {scale}"
    yield f"world --out pairs --pairs {2 * scale}"
    yield f"edit pairs/source/00000.mp4 left {model} --out edited.mp4 --tries {scale}"
    quick = f"--gate 0.4 --anchor-steps {scale} --warmup-steps {scale} --steps 1"
    yield f"train-editor pairs {model} --out editor {quick}"


def by_command_line(words: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "motiontune", *words], check=True, capture_output=True)


def by_python(words: list[str]) -> None:
    call = parse_call(function_of(words[0]), words[1:])
    call.function(*call.positional, **call.options)


def timed(way: Callable[[list[str]], None], line: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOTIONTUNE_CACHE"], start = cache, time.perf_counter()
        way(line.split())
        return round(time.perf_counter() - start, 2)


def main() -> None:
    """Print a line of seconds for each command."""
    for line in "--help", "train --help":
        print(json.dumps({"command": line, "by_command_line": timed(by_command_line, line)}))
    for module in "compare_models", "train_job", "train_editor_job", "edit_job":
        __import__(f"motiontune.workflows.{module}")
    for size, scale in SIZES.items():
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            for line in script(scale):
                row = {"command": line.split()[0], "size": size}
                for way, folder in (by_command_line, first), (by_python, second):
                    os.chdir(folder)
                    row[way.__name__] = timed(way, line)
                print(json.dumps(row), flush=True)
            os.chdir(Path.home())


if __name__ == "__main__":
    tyro.cli(main)
