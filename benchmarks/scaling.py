"""Training the built-in model on some clips, and on ten times as many. All times are CPU time.

Each run is the `train` command in its own process: first on an empty cache, then on that cache.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from unittest.mock import patch

import motiontune

FACTOR = 10
HELDOUT = 2
FLAT = 1.15


@dataclass(frozen=True)
class Times:
    preparation_seconds: float
    """Scanning, encoding and tracking, without the imports."""
    start_seconds: float
    """From the start of the process to that of the first step."""
    step_seconds: float
    """The median step."""
    peak_bytes: int


@dataclass(frozen=True)
class Row:
    case: str
    few: float
    many: float
    ratio: float
    goal: str
    met: bool


def timed_training(arguments: list[str]) -> Times:
    """Run the command here, and note when each stage begins and ends."""
    from motiontune.cli.main import run
    from motiontune.training import loop
    from motiontune.workflows.train import fitting, method
    from motiontune.workflows.train.job import LoraJob

    spans = defaultdict(list)

    def watch(module: object, name: str) -> AbstractContextManager:
        original = getattr(module, name)

        def watched(*args: object, **options: object) -> object:
            start, result = time.process_time(), original(*args, **options)
            spans[name].append((start, time.process_time()))
            return result

        return patch.object(module, name, watched)

    stages = [
        (fitting, "plan_dataset"),
        (method, "filmed_for"),
        (LoraJob, "_encode"),
        (method, "clips_to_train_on"),
    ]
    with ExitStack() as stack:
        for stage in [*stages, (loop, "_update")]:
            stack.enter_context(watch(*stage))
        if status := run(["train", *arguments]):
            raise SystemExit(status)
    if missed := [name for _, name in stages if not spans[name]]:
        raise SystemExit(f"Training no longer calls {', '.join(missed)}, so it was not timed.")
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Times(
        preparation_seconds=sum(end - start for _, name in stages for start, end in spans[name]),
        start_seconds=spans["_update"][0][0],
        step_seconds=statistics.median(end - start for start, end in spans["_update"]),
        peak_bytes=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )


def cold_and_cached(clips: int, steps: int, folder: Path) -> list[Times]:
    """The held-out clips are as many either way, since they are a cost of their own."""
    motiontune.world(out=folder / "clips", clips=clips)
    found = []
    for name in ("cold", "cached"):
        places = [str(folder / "clips"), "--out", str(folder / name), "--model", "builtin"]
        settings = f"--steps {steps} --heldout {HELDOUT} --previews 0 --device cpu".split()
        done = subprocess.run(
            [sys.executable, __file__, "--train", *places, *settings],
            env={**os.environ, "MOTIONTUNE_CACHE": str(folder / "cache")},
            stdout=subprocess.PIPE,
            check=True,
        )
        found.append(Times(**json.loads(done.stdout.splitlines()[-1])))
    return found


def rows(clips: int, steps: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        cold, cached = zip(
            *(cold_and_cached(n, steps, Path(folder, str(n))) for n in (clips, FACTOR * clips)),
            strict=True,
        )

    def growth(case: str, few: float, many: float, most: float) -> Row:
        return Row(case, few, many, many / few, f"at most {most:g}×", many <= most * few)

    few, many = (each.start_seconds for each in cached)
    return [
        growth("preparation, s", *(each.preparation_seconds for each in cold), FACTOR + 1),
        growth("step, s", *(each.step_seconds for each in cached), FLAT),
        growth("peak memory, GiB", *(each.peak_bytes / 2**30 for each in cold), FLAT),
        Row("start on cached clips, s", few, many, many / few, "within 15 s", max(few, many) <= 15),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=20, help="the smaller number")
    parser.add_argument("--steps", type=int, default=7)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--train", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        print(json.dumps(asdict(timed_training(options.train))))
    elif options.json:
        found = rows(options.clips, options.steps)
        print(json.dumps({"rows": [asdict(row) for row in found]}, indent=2))
    else:
        for row in rows(options.clips, options.steps):
            figures = f"{row.few:.3g} and {row.many:.3g}, {row.ratio:.2f}×"
            print(f"{row.case}: {figures}; {row.goal}: {'met' if row.met else 'missed'}")
