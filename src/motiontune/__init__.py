"""Teach Wan video diffusion models motion, and prove whether it helped.

Each command is the function of the same name here. Names load on first use, so that importing
the package, or asking for `--help`, does not wait for torch. The functions can be called from any
thread and in any of torch's modes: see `workflows.calling`.
"""

import random
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from motiontune.backbone.wan.pretrained import builtin_model, sampling_defaults
    from motiontune.errors import InputError, Stopped
    from motiontune.progress import Message, Progress, Reporter
    from motiontune.video import Video, read_video, write_video
    from motiontune.workflows.attach import attach
    from motiontune.workflows.check import check
    from motiontune.workflows.compare import compare
    from motiontune.workflows.demo import demo
    from motiontune.workflows.edit import edit
    from motiontune.workflows.export import export
    from motiontune.workflows.generate import generate
    from motiontune.workflows.rate import rate
    from motiontune.workflows.report import report
    from motiontune.workflows.score import score
    from motiontune.workflows.study import study
    from motiontune.workflows.train import train
    from motiontune.workflows.train_editor import train_editor
    from motiontune.workflows.world import world

__all__ = [
    "InputError",
    "Message",
    "Progress",
    "Reporter",
    "Stopped",
    "Video",
    "attach",
    "builtin_model",
    "check",
    "compare",
    "demo",
    "edit",
    "export",
    "generate",
    "rate",
    "read_video",
    "report",
    "sampling_defaults",
    "score",
    "study",
    "train",
    "train_editor",
    "world",
    "write_video",
]

_OUTSIDE_WORKFLOWS = {
    "InputError": "errors",
    "Message": "progress",
    "Progress": "progress",
    "Reporter": "progress",
    "Stopped": "errors",
    "Video": "video",
    "builtin_model": "backbone.wan.pretrained",
    "read_video": "video",
    "sampling_defaults": "backbone.wan.pretrained",
    "write_video": "video",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    state = random.getstate()  # Rich draws a number when it is first imported.
    try:
        return _load(name)
    finally:
        random.setstate(state)


def _load(name: str) -> object:
    if name in _OUTSIDE_WORKFLOWS:
        return getattr(import_module(f"{__name__}.{_OUTSIDE_WORKFLOWS[name]}"), name)
    from motiontune.workflows.calling import isolated

    function = isolated(getattr(import_module(f"{__name__}.workflows.{name}"), name))
    function.__module__ = __name__  # A process pool looks it up there.
    return globals().setdefault(name, function)


def __dir__() -> list[str]:
    return __all__
