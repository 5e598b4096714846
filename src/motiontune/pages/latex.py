"""The summary of a comparison as a LaTeX table, to paste into a paper."""

import re
from itertools import starmap

from motiontune.evaluation.comparison.summary import TEXT_COLUMNS, Summary

_WIDTHS = (42, 44, 33, 70, 42, 42, 45)
"""The columns share the width of the line in these proportions."""
_LATEX = str.maketrans(
    {sign: rf"\{sign}" for sign in "#$%&_{}"}
    | {sign: rf"\symbol{{{ord(sign)}}}" for sign in "^~"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "−": "$-$", "\n": r"\linebreak{}"}
)


def summary_latex(summary: Summary) -> str:
    """A `tabular` that needs no package. It is as wide as the line, and its cells wrap."""

    def cell(index: int, text: str) -> str:
        text = text.replace(" (", "\n(")  # An interval goes on a line of its own.
        # TeX would break neither the first word of a cell nor a name like track_weight=0.3.
        parts = (part.translate(_LATEX) for part in re.split(r"(?<=[_:=])(?=\w)", text))
        side = "right" if index in TEXT_COLUMNS else "left"
        return rf"\ragged{side}" + "".join(rf"\hspace{{0pt}}{part}" for part in parts)

    gap, whole = 0.012, 0.995  # The rest is room for rounding.
    unit = (whole - gap * (len(_WIDTHS) - 1)) / sum(_WIDTHS)
    columns = rf"@{{\hspace{{{gap}\linewidth}}}}".join(
        rf"p{{{unit * width:.3f}\linewidth}}" for width in _WIDTHS
    )
    rows, note = summary.cells, summary.caption
    head, *body = (" & ".join(starmap(cell, enumerate(row))) + r" \tabularnewline" for row in rows)
    foot = rf"\multicolumn{{{len(_WIDTHS)}}}{{@{{}}p{{{whole}\linewidth}}@{{}}}}"
    lines = [rf"\noindent{{\footnotesize\begin{{tabular}}{{@{{}}{columns}@{{}}}}"]
    lines += [r"\hline", head, r"\hline", *body, r"\hline", f"{foot}{{{note.translate(_LATEX)}}}"]
    return "\n".join([*lines, r"\end{tabular}}", ""])
