"""Every metric by name. Importing this loads no model, and not torch.

A program adds its own with `register`. An installed package adds one to the command line too,
through an entry point in the group `motiontune.metrics` that names a `Metric`.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points

from motiontune.errors import InputError
from motiontune.evaluation.metrics import (
    consistency,
    fvd,
    likeness,
    motion,
    sharpness,
    tracking,
    vbench,
    wobble,
    world,
)
from motiontune.evaluation.metrics.interface import Metric
from motiontune.settings import choose

DEFAULT_METRICS = ("klt", "dis", "sharpness", "motion")
"""The metrics that need no download. The name "default" asks for them."""

_FILES = (tracking, sharpness, motion, wobble, consistency, likeness, fvd, vbench, world)
_RESERVED = ("default", "path")


def metrics() -> Mapping[str, Metric]:
    return _registry()


def register(metric: Metric) -> None:
    _add(_registry(), metric)


def select(names: Iterable[str]) -> list[Metric]:
    """The metrics that `names` ask for, each once: by name, by family, or as "default"."""
    known = _registry()
    families = [metric.family for metric in known.values() if metric.family]
    valid = dict.fromkeys(["default", *families, *known])
    chosen: dict[str, Metric] = {}
    for name in re.findall(r"[^,\s]+", ",".join(names)):
        for wanted in DEFAULT_METRICS if name == "default" else [choose("metric", name, valid)]:
            chosen |= {m.name: m for m in known.values() if wanted in (m.name, m.family)}
    if not chosen:
        raise InputError(f"No metric was named. Choose from: {', '.join(valid)}.")
    return list(chosen.values())


@cache
def _registry() -> dict[str, Metric]:
    known: dict[str, Metric] = {m.name: m for file in _FILES for m in file.METRICS}
    for entry in entry_points(group="motiontune.metrics"):
        _add(known, entry.load())
    return known


def _add(known: dict[str, Metric], metric: Metric) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", metric.name):
        raise InputError(f"Name the metric {metric.name!r} with a-z, digits and underscores.")
    if metric.name in (*known, *_RESERVED, *(other.family for other in known.values())):
        raise InputError(f"The metric name {metric.name!r} is taken. Choose another.")
    known[metric.name] = metric
