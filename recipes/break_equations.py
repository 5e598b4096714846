"""Break each equation on purpose, and check that a test notices.

python recipes/break_equations.py [NAME ...]

The breaks are in broken_equations.toml. A NAME picks the equations whose names contain it. Each
break is made in a temporary copy of the project, and is caught only if a test's assertion then
fails: a crash proves nothing about an equation. It needs `fork`, and so Linux.
"""

import gc
import os
import pkgutil
import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path

import pytest
import tyro

ROOT = Path(__file__).parents[1]
TABLE = Path(__file__).with_name("broken_equations.toml")

_OUTCOMES = PASSED, CAUGHT, CRASHED = "SURVIVED", "caught", "CRASHED"
"""How the tests ended, as said of a break. A test process exits with its place here."""
_SLOW_IMPORTS = (
    *("av", "cv2", "matplotlib.figure", "mujoco", "peft", "scipy.stats", "torch._dynamo"),
    *("diffusers:AutoencoderKLWan", "diffusers:UniPCMultistepScheduler", "diffusers:WanPipeline"),
    *("transformers:UMT5EncoderModel", "hypothesis.strategies"),
)


@dataclass(frozen=True)
class Break:
    equation: str
    fault: str
    file: str
    text: str
    replacement: str
    test: str


def read_breaks(table: Path) -> list[Break]:
    return [
        Break(equation, fault, entry["file"], text, replacement, entry["test"])
        for equation, entries in tomllib.loads(table.read_text(encoding="utf-8")).items()
        for entry in entries
        for fault, (text, replacement) in entry["breaks"].items()
    ]


def copy_project(copy: Path) -> None:
    for folder in "src", "tests", "recipes":
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)


def import_libraries() -> None:
    """Once, for every test process to inherit. motiontune itself must load after its break."""
    from hypothesis import Phase, settings

    os.environ["OMP_NUM_THREADS"] = "1"
    for name in _SLOW_IMPORTS:
        pkgutil.resolve_name(name)
    settings.register_profile("unshrunk", phases=[Phase.generate], report_multiple_bugs=False)
    settings.load_profile("unshrunk")
    gc.freeze()  # or each process would spend a second collecting among these


class _Assertions:
    """A pytest plugin that notes whether an assertion failed in the body of a test."""

    failed = False

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.when == "call" and call.excinfo:
            self.failed = call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))


def run_tests(copy: Path, tests: Sequence[str]) -> str:
    """The outcome of `tests` on the copy, in a new process, whose output goes to `copy/log`."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return dict(enumerate(_OUTCOMES)).get(status, CRASHED)
    outcome = CRASHED
    try:
        os.chdir(copy)
        sys.path.insert(0, str(copy / "src"))
        sys.dont_write_bytecode = False
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for stream in sys.stdout, sys.stderr:
            os.dup2(log, stream.fileno())
        options = "-xq --tb=line --assert=plain --disable-plugin-autoload --basetemp=scratch"
        assertions = _Assertions()
        status = pytest.main([*options.split(), *tests], plugins=[assertions])
        outcome = CAUGHT if assertions.failed else CRASHED if status else PASSED
        sys.stdout.flush()
    finally:
        os._exit(_OUTCOMES.index(outcome))


@contextmanager
def rewritten(path: Path, text: str) -> Iterator[None]:
    def write(content: bytes) -> None:
        path.write_bytes(content)
        # Python would miss a change of the same length within the same second.
        Path(cache_from_source(path)).unlink(missing_ok=True)

    original = path.read_bytes()
    write(text.encode())
    yield
    write(original)


def try_break(copy: Path, each: Break) -> str:
    path = copy / each.file
    source = path.read_text(encoding="utf-8") if path.exists() else ""
    if (count := source.count(each.text)) != 1:
        return f"FOUND {count}×"
    with rewritten(path, source.replace(each.text, each.replacement)):
        return run_tests(copy, [each.test])


def main(names: tuple[str, ...] = (), /) -> None:
    """Print a line for each break, and exit with 1 unless all are caught."""
    breaks = read_breaks(TABLE)
    if unknown := [name for name in names if not any(name in each.equation for each in breaks)]:
        equations = "\n".join(dict.fromkeys(each.equation for each in breaks))
        sys.exit(f"No equation's name contains {unknown[0]!r}. They are:\n{equations}")
    breaks = [each for each in breaks if not names or any(name in each.equation for name in names)]

    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        copy_project(copy)
        import_libraries()
        if run_tests(copy, sorted({each.test for each in breaks})) != PASSED:
            sys.exit(f"{(copy / 'log').read_text()}\nThe tests must pass before any break.")
        for each in breaks:
            outcome = try_break(copy, each)
            outcomes[outcome] += 1
            print(f"{outcome:<9} {each.equation}: {each.fault}", flush=True)
    equations = len({each.equation for each in breaks})
    print(f"{outcomes[CAUGHT]} of {len(breaks)} breaks caught, in {equations} equations.")
    sys.exit(outcomes[CAUGHT] < len(breaks))


if __name__ == "__main__":
    tyro.cli(main)
