"""The page of a comparison: the verdict, then the videos, then the statistics."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from motiontune.evaluation.comparison.contests import Contest
from motiontune.evaluation.comparison.criteria import criterion
from motiontune.evaluation.comparison.guards import WATCHED
from motiontune.evaluation.comparison.pairs import Place
from motiontune.evaluation.comparison.record import ComparedVideo, ComparisonRecord, Harm
from motiontune.evaluation.comparison.results import Results
from motiontune.evaluation.comparison.table import REFERENCE
from motiontune.evaluation.comparison.verdict import harms
from motiontune.pages.figures import COLOUR, Chart, Curve, curve_chart, draw
from motiontune.pages.page import write_page
from motiontune.pages.videos import EmbeddedVideo, VideoRow, embed_file
from motiontune.progress import bar

MOST_VIDEO_BYTES = 150 * 2**20
"""Browsers struggle past this or `MOST_VIDEOS`. The page says how many rows it leaves out."""
MOST_VIDEOS = 600
UNFOLDED_VIDEOS = 12
"""About this many play at the top. The rest are folded away, so that the table stays near."""
MOST_DRAWN = 16
"""The charts show at most this many contenders and metrics. The table has them all."""


def write_comparison_page(
    results: Results,
    contests: Sequence[Contest],
    record: ComparisonRecord,
    videos: Sequence[ComparedVideo],
    folder: Path,
) -> None:
    """Write `results.page`. The `videos` are those of the `record` in `folder` that are intact."""
    first, drawn = contests[0], contests[:MOST_DRAWN]
    deciding = [first.primary.name, *(name for name in WATCHED if name in first.pairs)]
    if first.order_contrast:
        deciding.insert(1, first.order_contrast.criterion.name)
    charts = {
        metric: _effect_chart(drawn, metric)
        for metric in list(dict.fromkeys([*deciding, *first.pairs]))[:MOST_DRAWN]
        if any(contest.pairs[metric].defined for contest in drawn)
    }
    domains = first.scores.domains if results.domains else {}
    rows, left_out = _video_rows(videos, results.control, domains)
    write_page(
        results.page,
        "comparison",
        results=results,
        record=record,
        charts=[chart for metric, chart in charts.items() if metric in deciding],
        further=[chart for metric, chart in charts.items() if metric not in deciding],
        drawn=[contest.variant for contest in drawn],
        training=_training_charts(record),
        prompts=_by_prompt(drawn),
        rows=rows,
        side_effects=harms.in_words(results.side_effects),
        examples=_harm_rows(results, folder),
        unfolded=math.ceil(UNFOLDED_VIDEOS / len(first.scores.values)),
        replicate="prompt" if first.deciding.one_seed else "training seed",
        left_out=left_out,
        label=lambda metric: criterion(metric).title,
        number=_number,
    )


def _effect_chart(contests: Sequence[Contest], metric: str) -> Chart:
    """A row for each contender: a dot for each seed or prompt, the effect, and a guard's band."""
    measure = contests[0].pairs[metric].criterion
    names = [_shortened(contest.variant) for contest in contests]

    def paint(axes: Axes) -> None:
        axes.axvline(0, color=COLOUR["muted"], linewidth=0.8)
        for row, contest in enumerate(contests):
            _paint_effects(axes, row, contest, metric)
        axes.set_xlim(axes.get_xlim())  # A band with no upper end must not stretch the axis.
        for row, contest in enumerate(contests):
            _paint_bands(axes, row, contest, metric)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.set_xlabel(
            "log ratio to the control" if measure.log_ratio else "difference from the control"
        )

    role = ", primary" if metric == contests[0].primary.name else ""
    role += ", guard" if metric in contests[0].checks else ""
    better = f" {measure.better.capitalize()} is better." if measure.better else ""
    svg = draw(paint, 0.9 + 0.42 * len(names), left=0.06 + 0.018 * max(map(len, names)))
    return Chart(measure.title + role, measure.about + better, svg)


def _paint_effects(axes: Axes, row: int, contest: Contest, metric: str) -> None:
    pairs, checks = contest.pairs[metric], contest.checks.get(metric, [])
    if not pairs.defined:
        return
    dots, ink = pairs.replicates[:200], COLOUR["ink"]
    failed = [not check.passed for check in checks] or [False] * len(pairs.per_seed)
    colours = [COLOUR["bad" if fails else "series-0"] for fails in failed]
    size, alpha = (12, 0.55) if pairs.one_seed else (26, 0.9)
    colours = colours * len(dots) if pairs.one_seed else colours[: len(dots)]
    axes.scatter(dots, row + _lanes(len(dots)), size, colours, alpha=alpha, linewidth=0, zorder=3)
    axes.plot([pairs.estimate] * 2, [row - 0.3, row + 0.3], color=ink, linewidth=1.6)
    if not checks and (interval := pairs.interval()):
        axes.plot(interval, [row, row], color=ink, linewidth=1)
    ends = [end for check in checks for end in check.band if math.isfinite(end)]
    axes.plot(ends, [row] * len(ends), linestyle="none")  # This makes the axis span the bands.


def _paint_bands(axes: Axes, row: int, contest: Contest, metric: str) -> None:
    checks = contest.checks.get(metric, [])
    edges = np.linspace(row - 0.36, row + 0.36, len(checks) + 1)
    for check, top, bottom in zip(checks, edges, edges[1:], strict=False):
        band = np.clip(check.band, *axes.get_xlim())
        axes.fill_between(band, top, bottom, color=COLOUR["good"], alpha=0.16, linewidth=0)


def _lanes(count: int) -> np.ndarray:
    """Offsets that keep dots apart, each seed's in the middle of its own band."""
    return ((np.arange(count) + 0.5) / count - 0.5) * 0.72


def _by_prompt(contests: Sequence[Contest]) -> dict[str, dict[str, float]]:
    """Each prompt's effect on the primary metric, by contender, averaged over seeds."""
    effects: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for contest in contests:
        for (_, prompt), effect in contest.deciding.by_place.items():
            effects[prompt][contest.variant].append(effect)
    return {p: {v: float(np.mean(x)) for v, x in own.items()} for p, own in effects.items()}


def _training_charts(record: ComparisonRecord) -> list[Chart]:
    if not record.logs:
        return []
    conflict = [Curve(log.variant, log.steps, log.conflict, noisy=True) for log in record.logs]
    cosine = [Curve(log.variant, log.steps, log.cosine, noisy=True) for log in record.logs]
    return [
        curve_chart(
            "Share of steps in conflict",
            "How often the track gradient opposes the flow gradient. Each line is a run.",
            conflict,
            limits=(0, 1),
        ),
        curve_chart("Cosine", "Between the two gradients, before any projection.", cosine),
    ]


def _video_rows(
    videos: Sequence[ComparedVideo], control: str, domains: Mapping[str, str]
) -> tuple[dict[str, list[VideoRow]], int]:
    """By seed, a row for each prompt; and how many rows did not fit."""
    groups: dict[tuple[str, str], list[ComparedVideo]] = defaultdict(list)
    for video in sorted(videos, key=lambda video: video.variant != control):
        if video.variant != REFERENCE:
            groups[video.seed, video.prompt].append(video)
    clips = {video.prompt: video for video in videos if video.variant == REFERENCE}
    rows: dict[str, list[VideoRow]] = defaultdict(list)
    shown: list[EmbeddedVideo] = []
    with bar("Writing the page", len(groups)) as progress, ThreadPoolExecutor(4) as pool:
        for seed, prompt in _domains_in_turn(groups, domains):
            group = groups[seed, prompt]
            if len(shown) >= MOST_VIDEOS or sum(len(v.source) for v in shown) > MOST_VIDEO_BYTES:
                break
            sides = group + ([clips[prompt]] if prompt in clips else [])
            embedded = dict(pool.map(lambda v: (v.variant, embed_file(Path(v.path))), sides))
            caption = next((side.caption for side in group if side.caption), prompt)
            note = domains.get(prompt, "") if prompt.startswith(caption) else prompt
            rows[seed].append(VideoRow(caption, embedded, note))
            shown += embedded.values()
            progress.advance()
    return dict(rows), len(groups) - sum(map(len, rows.values()))


def _harm_rows(results: Results, folder: Path) -> dict[tuple[str, Harm], list[VideoRow]]:
    """By contender and harm, the videos of the prompts that show it most."""

    def row(videos: Sequence[ComparedVideo]) -> VideoRow:
        paths = {video.variant: video.intact(folder) for video in videos}
        embedded = {variant: embed_file(path) for variant, path in paths.items() if path}
        return VideoRow(videos[-1].caption, embedded)

    return {
        (variant, harm): [each for each in map(row, effect.examples) if each.videos]
        for variant, own in list(results.side_effects.items())[:MOST_DRAWN]
        for harm, effect in own.items()
    }


def _domains_in_turn(places: Iterable[Place], domains: Mapping[str, str]) -> list[Place]:
    """Seed by seed, a prompt of each domain in turn, so that the first rows show them all."""
    queues: dict[str, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
    for seed, prompt in places:
        queues[seed][domains.get(prompt, "")].append((seed, prompt))
    turns = (turn for own in queues.values() for turn in zip_longest(*own.values()))
    return [place for turn in turns for place in turn if place]


def _shortened(name: str) -> str:
    return name if len(name) <= 22 else f"{name[:9]}…{name[-12:]}"


def _number(value: float | None, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}.4g}".replace("-", "−")
