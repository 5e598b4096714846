"""A table in LaTeX, to paste into a paper."""

import re
from collections.abc import Container, Sequence
from itertools import starmap

_LATEX = str.maketrans(
    {sign: rf"\{sign}" for sign in "#$%&_{}"}
    | {sign: rf"\symbol{{{ord(sign)}}}" for sign in "^~"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "−": "$-$", "\n": r"\linebreak{}"}
)


def latex(
    rows: Sequence[Sequence[str]], left: Container[int], widths: Sequence[float], note: str
) -> str:
    """`rows` as a LaTeX `tabular` that needs no package, with the first row as its header.

    It is as wide as the line: cells wrap, in columns that share it in proportion to `widths`.
    Columns are aligned to the right, except those numbered in `left`.
    """

    def cell(index: int, text: str) -> str:
        # TeX would break neither the first word of a cell nor a name like track_weight=0.3.
        parts = (part.translate(_LATEX) for part in re.split(r"(?<=[_:=])(?=\w)", text))
        side = "right" if index in left else "left"
        return rf"\ragged{side}" + "".join(rf"\hspace{{0pt}}{part}" for part in parts)

    gap, whole = 0.012, 0.995  # The rest is room for rounding.
    unit = (whole - gap * (len(widths) - 1)) / sum(widths)
    columns = rf"@{{\hspace{{{gap}\linewidth}}}}".join(
        rf"p{{{unit * width:.3f}\linewidth}}" for width in widths
    )
    head, *body = (" & ".join(starmap(cell, enumerate(row))) + r" \tabularnewline" for row in rows)
    foot = rf"\multicolumn{{{len(widths)}}}{{@{{}}p{{{whole}\linewidth}}@{{}}}}"
    lines = [rf"\noindent{{\footnotesize\begin{{tabular}}{{@{{}}{columns}@{{}}}}"]
    lines += [r"\hline", head, r"\hline", *body, r"\hline", f"{foot}{{{note.translate(_LATEX)}}}"]
    return "\n".join([*lines, r"\end{tabular}}", ""])
