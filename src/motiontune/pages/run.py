"""The page of one training run: where it stands, its videos and its curves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from motiontune.pages.figures import Chart, Curve, curve_chart
from motiontune.pages.page import write_page
from motiontune.pages.videos import VideoRow, embed_row

Log: TypeAlias = Sequence[Mapping[str, Any]]
"""The lines of `metrics.jsonl`."""


@dataclass(frozen=True)
class RunPage:
    title: str
    headline: str
    """The one sentence that a reader should take away."""
    step: int
    steps: int
    training: bool = False
    """While true, the page reloads itself."""
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    metrics: Log = ()
    rows: Sequence[VideoRow] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """By each link's text, a file's path from the page's folder, with forward slashes."""
    detail: str = ""
    """What follows the headline, in smaller type."""


@dataclass(frozen=True)
class _Panel:
    title: str
    caption: str
    keys: Mapping[str, str]
    """The label of each logged key."""
    noisy: bool = True


_PANELS = (
    _Panel(
        "Held-out motion loss",
        "On clips that are never trained on, at fixed noise, and without the error that all frames "
        "share. Lower is better; a rise means that the model has begun to memorise.",
        {"heldout_motion_loss": ""},
        noisy=False,
    ),
    _Panel(
        "Held-out loss",
        "The whole error on those clips. Copying their look lowers it too.",
        {"heldout_loss": ""},
        noisy=False,
    ),
    _Panel(
        "Masked loss",
        "What the preset motion lowers: the distance from the clips where they move, and from the "
        "frozen model elsewhere.",
        {"masked_loss": ""},
    ),
    _Panel(
        "Flow loss",
        "What a plain LoRA lowers. Each step draws its own noise level, so only the trend counts.",
        {"flow_loss": ""},
    ),
    _Panel(
        "Behaviour loss",
        "How unlike its demonstration the decoded edit moves. Lower is better.",
        {"action_loss": ""},
    ),
    _Panel(
        "Held-out behaviour loss",
        "The same, on pairs that are never trained on.",
        {"heldout_action_loss": ""},
        noisy=False,
    ),
    _Panel(
        "Preservation loss",
        "How unlike its source the decoded edit looks.",
        {"preservation_loss": ""},
    ),
    _Panel(
        "Held-out track error",
        "How far the head's predicted motion is from the tracked motion, beside a guess that "
        "nothing moves.",
        {"heldout_track_error": "head", "heldout_track_zero": "nothing moves"},
        noisy=False,
    ),
    _Panel(
        "Track losses",
        "Predicting where each point goes, and whether it is visible.",
        {"track_loss": "displacement", "visibility_loss": "visibility"},
    ),
    _Panel("Signal loss", "Predicting the run's own auxiliary signal.", {"signal_loss": ""}),
    _Panel(
        "Gradient conflict",
        "How often the auxiliary gradient opposes the primary one, and the cosine between them, "
        "both before projection.",
        {"conflict": "share in conflict", "cosine": "cosine"},
    ),
    _Panel(
        "Feedback gate",
        "It starts at zero, where the feedback leaves the model as it was.",
        {"gate": ""},
        noisy=False,
    ),
)


def write_run_page(path: Path, page: RunPage) -> None:
    rows = [embed_row(row) for row in page.rows]
    write_page(path, "run", page=page, rows=rows, charts=_charts(page.metrics))


def logged_curve(log: Log, key: str, label: str, noisy: bool = True) -> Curve:
    """The finite values of `key`, from the lines that have one."""
    lines = [x for x in log if isinstance(x.get(key), int | float) and math.isfinite(x[key])]
    return Curve(label, [line["step"] for line in lines], [line[key] for line in lines], noisy)


def _charts(log: Log) -> list[Chart]:
    charts = []
    for panel in _PANELS:
        curves = [logged_curve(log, key, label, panel.noisy) for key, label in panel.keys.items()]
        if curves := [curve for curve in curves if curve.steps]:
            charts.append(curve_chart(panel.title, panel.caption, curves))
    return charts
