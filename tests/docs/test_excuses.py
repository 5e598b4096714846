"""The examples that cannot run here are still parsed, by whatever would run them."""

import ast
import inspect
import re
from argparse import ArgumentParser

import pytest
import tyro

from motiontune.cli.calls import parse_call
from motiontune.cli.main import function_of

from .examples import CANNOT_RUN, PAGES, ROOT, examples_of
from .following import one_worker, run_script

EXCUSED = [example for page in PAGES for example in examples_of(page) if example.excuse]


class Parsed(Exception):
    """Stops a script before its work."""


def parse_script(name, arguments, monkeypatch):
    # A bare name follows a `cd` to its recipe's folder.
    [script] = ROOT.glob(name if "/" in name else f"recipes/*/{name}")
    if not re.search(r"tyro\.cli\(|\.parse_args\(\)", script.read_text()):
        assert not arguments
        return

    def parse_args(parser, real=ArgumentParser.parse_args):
        real(parser)
        raise Parsed

    def cli(main, real=tyro.cli):
        def stop(*_, **__):
            raise Parsed

        stop.__signature__, stop.__annotations__ = inspect.signature(main), main.__annotations__
        real(stop)

    monkeypatch.setattr(ArgumentParser, "parse_args", parse_args)
    monkeypatch.setattr(tyro, "cli", cli)
    with pytest.raises(Parsed):
        run_script(script, arguments)


@pytest.mark.parametrize("example", EXCUSED, ids=str)
def test_it_parses(example, monkeypatch):
    if example.language == "python":
        ast.parse(example.text)
        return
    words = example.words
    match one_worker(words[1:]) if words[0] == "torchrun" else words:
        case ["motiontune", command, *arguments]:
            parse_call(function_of(command), arguments)
        case ["python", script, *arguments]:
            parse_script(script, arguments, monkeypatch)
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def test_every_excuse_is_needed():
    assert {example.excuse for example in EXCUSED} == CANNOT_RUN.keys()
