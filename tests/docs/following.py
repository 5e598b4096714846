"""Doing what a page says, in the working directory, as its reader would."""

import ast
import csv
import json
import os
import re
import runpy
import shutil
import sys
import tomllib
from contextlib import chdir, contextmanager, redirect_stdout
from io import StringIO
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from motiontune.cli.main import run
from motiontune.simulator.clips import draw_clip
from motiontune.video import Video, write_video
from motiontune.workflows.study.settings import StudySettings

from .examples import examples_of


class Follower:
    def __init__(self, provide):
        self._provide = provide
        """Makes the file of that name, if it is one that a reader is expected to have."""
        self._variables = {"__name__": "__main__"}

    def follow(self, page):
        for _, block in groupby(examples_of(page), lambda example: example.line):
            with chdir("."):  # a `cd` lasts to the end of its block
                for example in block:
                    print(f"\n$ {example}")
                    if not example.excuse:
                        self._do(example)

    def _do(self, example):
        match example.language, example.text:
            case "sh", text:
                self._command(example.words, promised=text.partition("# writes")[2])
            case "python", text:
                self._python(text, f"{example.page}:{example.line}")
            case "toml", text:
                self._settings(text)
            case "csv", text:
                self._manifest(text, "example.csv", list(csv.DictReader(text.splitlines())))
            case "json" | "jsonl", text:
                self._manifest(text, "example.jsonl", list(map(json.loads, text.splitlines())))
            case _:
                pytest.fail(f"Nothing runs {example}\nGive its reason in CANNOT_RUN.")

    def _command(self, words, promised=""):
        outs = [words[at + 1] for at, word in enumerate(words) if word == "--out"]
        for word in words:
            if word not in outs:
                self._provide(word)
        written = [*outs, *re.findall(r"\S*/\S*", promised)]
        with writing([] if "--dry-run" in words else written):
            execute(words)
        for placeholder in filter(str.isupper, outs):  # the next DIR is another folder
            shutil.rmtree(placeholder, ignore_errors=True)

    def _python(self, text, place):
        nodes = list(ast.walk(ast.parse(text)))
        given = [
            node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "out"
        ]
        outs = [node.value for node in given if isinstance(node, ast.Constant)]
        for node in nodes:
            if isinstance(node, ast.Constant) and node.value not in outs:
                self._provide(str(node.value))
        with writing(outs):
            exec(compile(text, place, "exec"), self._variables)

    def _settings(self, text):
        is_study = tomllib.loads(text).keys() & StudySettings.model_fields
        self._use(text, "example.toml", "study" if is_study else "train", "clips", "--config")

    def _manifest(self, text, name, rows):
        for index, video in enumerate(re.findall(r"[\w/.-]+\.mp4", text)):
            frames = draw_clip(7, index).frames
            to_and_fro = np.concatenate([frames[:-1], frames[:0:-1]] * 2)  # 8 s, with no cut
            write_video(Video(to_and_fro, 8), Path(video))
        out = self._use(text, name, "train-editor" if "instruction" in rows[0] else "train")
        used = json.loads((out / "run.json").read_text())["clips"]
        assert len(used) == len(rows), "a row was skipped"

    def _use(self, text, name, *command):
        """Save a block as the file `name`, and end `command` with it."""
        Path(name).write_text(text)
        shutil.rmtree("example", ignore_errors=True)
        self._command(["motiontune", *command, name, "--out", "example"])
        return Path("example")


def execute(words):
    match words:
        case ["motiontune", *arguments]:
            with redirect_stdout(StringIO()) as printed:
                status = run(arguments)
            assert status == 0, f"{' '.join(words)} exited with {status}"
            assert (json.loads if "--json" in words else str.strip)(printed.getvalue())
        case ["torchrun", *arguments]:
            execute(one_worker(arguments))
        case ["python", script, *arguments] if script.endswith(".py"):
            run_script(script, arguments)
        case ["cd", folder]:
            os.chdir(folder)
        case _:
            pytest.fail(f"Nothing runs {' '.join(words)}\nGive its reason in CANNOT_RUN.")


def one_worker(arguments):
    """The command that `torchrun` would give each worker."""
    from torch.distributed.run import parse_args

    launch = parse_args(arguments)
    assert launch.module
    return [launch.training_script, *launch.training_script_args]


def run_script(script, arguments):
    with (
        patch.object(sys, "argv", [str(script), *arguments]),
        patch.object(sys, "path", [str(Path(script).resolve().parent), *sys.path]),
    ):
        runpy.run_path(str(script), run_name="__main__")


@contextmanager
def writing(names):
    """Each of these files, or a file in each of these folders, must be new or changed after."""

    def stamps(name):
        files = [Path(name), *Path(name).rglob("*")]
        return {(file, file.stat().st_mtime_ns) for file in files if file.is_file()}

    before = {name: stamps(name) for name in names}
    yield
    for name in names:
        assert stamps(name) - before[name], f"{name} was not written"
