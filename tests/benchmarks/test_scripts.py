"""Most benchmarks and recipes are too slow to run here, and break when the package changes."""

import ast
import inspect
import runpy
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted(path for name in ("benchmarks", "recipes") for path in (ROOT / name).rglob("*.py"))


def imported(tree):
    """What a script takes from the package, also inside its functions. A lost name raises."""
    names = {"motiontune": import_module("motiontune")}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("motiontune"):
            module = __import__(node.module, fromlist=[alias.name for alias in node.names])
            names |= {each.asname or each.name: getattr(module, each.name) for each in node.names}
    return names


def resolve(node, names):
    """The package's object that a name or a dotted name stands for, or None."""
    if isinstance(node, ast.Attribute):
        owner = resolve(node.value, names)
        return getattr(owner, node.attr) if isinstance(owner, ModuleType | type) else None
    return names.get(node.id) if isinstance(node, ast.Name) else None


def check_uses(source):
    tree = ast.parse(source)
    names = imported(tree)
    for node in ast.walk(tree):
        resolve(node, names)
        if isinstance(node, ast.Call) and callable(function := resolve(node.func, names)):
            plain = [each for each in node.args if not isinstance(each, ast.Starred)]
            named = {each.arg: None for each in node.keywords if each.arg}
            if not (isinstance(function, type) and issubclass(function, Exception)):
                signature = inspect.signature(function)
                whole = len(plain) + len(named) == len(node.args) + len(node.keywords)
                (signature.bind if whole else signature.bind_partial)(*plain, **named)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_script_uses_only_names_and_arguments_that_the_package_has(script):
    check_uses(script.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "stale",
    [
        "def main():\n    from motiontune.flow import gone",
        "from motiontune import flow\nflow.gone",
        "motiontune.generate('a ball', gone=1)",
        "motiontune.generate()",
    ],
)
def test_a_stale_use_is_caught(stale):
    with pytest.raises((AttributeError, TypeError)):
        check_uses(stale)


def test_the_scaling_benchmark_times_each_stage_of_training(world_clips, wan21, tmp_path):
    script = runpy.run_path(str(ROOT / "benchmarks/scaling.py"))
    places = [str(world_clips), "--out", str(tmp_path / "run"), "--model", str(wan21)]
    times = script["timed_training"]([*places, "--steps", "1", "--previews", "0"])
    assert times.preparation_seconds > 0 and times.step_seconds > 0
