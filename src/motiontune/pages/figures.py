"""Matplotlib figures as inline SVG, in the page's own colours, light or dark."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

SERIES = 6
MOST_POINTS = 240
"""A longer curve is drawn as the means of this many stretches."""

# Matplotlib knows no CSS variables, so each is drawn as a stand-in colour and swapped afterwards.
_VARIABLES = ["muted", "line", "ink", "good", "bad", *(f"series-{i}" for i in range(SERIES))]
COLOUR = {name: f"#0001{index:02x}" for index, name in enumerate(_VARIABLES)}

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "motiontune",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": COLOUR["line"],
    "axes.labelcolor": COLOUR["muted"],
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": COLOUR["line"],
    "xtick.color": COLOUR["line"],
    "xtick.labelcolor": COLOUR["muted"],
    "ytick.labelcolor": COLOUR["muted"],
    "ytick.left": False,
}


@dataclass(frozen=True)
class Chart:
    """What the macro `chart_grid` of `parts.html` takes. The legend lists series in order."""

    title: str
    caption: str
    svg: Markup
    legend: Sequence[str] = ()


@dataclass(frozen=True)
class Curve:
    """Values over training steps. Curves with the same label share a colour."""

    label: str
    steps: Sequence[float]
    values: Sequence[float]
    noisy: bool = False
    """Whether each value is one batch's, so that only the trend means anything."""


def draw(paint: Callable[[Axes], None], height: float = 2.3, left: float = 0.14) -> Markup:
    """The SVG of what `paint` draws: `height` inches tall, with a share `left` kept for labels."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The browser draws the text, with fonts that Matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(4.2, height))
        paint(figure.add_axes((left, 0.42 / height, 0.96 - left, 1 - 0.56 / height)))
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", transparent=True)
    svg = re.sub(
        r'(?s)^.*?<svg [^>]*?(viewBox="[^"]*").*?</metadata>', r"<svg \1>", buffer.getvalue()
    )
    for name, colour in COLOUR.items():
        svg = svg.replace(f": {colour}", f": var(--{name})")
    return Markup(svg)


def curve_chart(
    title: str, caption: str, curves: Sequence[Curve], limits: tuple[float, float] | None = None
) -> Chart:
    labels = list(dict.fromkeys(curve.label for curve in curves))

    def paint(axes: Axes) -> None:
        for curve in curves:
            colour = COLOUR[f"series-{labels.index(curve.label) % SERIES}"]
            steps, values = thin(curve.steps), thin(curve.values)
            if curve.noisy and len(curves) == 1:
                axes.plot(steps, values, color=colour, linewidth=0.7, alpha=0.25)
            marker = "o" if len(steps) <= (1 if curve.noisy else 30) else ""
            trend = smooth(values) if curve.noisy else values
            axes.plot(steps, trend, color=colour, linewidth=1.6, marker=marker, markersize=3)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="y")
        if limits:
            axes.set_ylim(*limits)

    return Chart(title, caption, draw(paint), labels if any(labels) else ())


def thin(values: Sequence[float]) -> NDArray[np.float64]:
    """The means of at most `MOST_POINTS` equal stretches."""
    stretches = np.array_split(np.asarray(values, float), min(len(values), MOST_POINTS))
    return np.array([stretch.mean() for stretch in stretches])


def smooth(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A Gaussian-weighted mean around each point. Being centred, it does not lag."""
    index = np.arange(len(values))
    weights = np.exp(-0.5 * ((index[:, None] - index) / max(len(values) / 40, 1)) ** 2)
    return weights @ values / weights.sum(axis=1)
