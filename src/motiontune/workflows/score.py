"""`score`: metrics of any videos, made by any tool."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from motiontune.errors import InputError
from motiontune.files.tables import aligned
from motiontune.progress import say
from motiontune.video import find_videos


class Scored(BaseModel, frozen=True):
    """A metric is None where it is undefined."""

    videos: list[dict[str, str | float | None]]
    """For each video, its `path` and each metric."""
    means: dict[str, float | None]
    """Each metric's mean over the videos for which it is defined."""
    undefined: dict[str, int]
    """For how many videos each metric is undefined."""
    sets: dict[str, float | None]
    """The metrics of all the videos together, against the reference."""
    skipped: dict[str, str]
    """The files in the folders that could not be read, and why."""

    def __str__(self) -> str:
        blocks = []
        if self.means:
            # A name such as klt_cycle_error takes two lines, so that the table fits a terminal.
            families, _, quantities = zip(
                *(name.partition("_") for name in self.means), strict=True
            )
            rows = [[*families, ""], [*quantities, ""]]
            rows += [[*(_cell(v[m]) for m in self.means), str(v["path"])] for v in self.videos]
            if len(self.videos) > 1:
                rows.append([*map(_cell, self.means.values()), f"mean of {len(self.videos)}"])
            blocks.append(aligned(rows, left=[len(self.means)]))
        if self.sets:
            blocks.append(aligned([[_cell(v), name] for name, v in self.sets.items()], left=[1]))
        if any(self.undefined.values()) or None in self.sets.values():
            blocks.append("- is undefined: a blank video, nothing to track, or too few videos.")
        return "\n\n".join(blocks)


def score(
    *videos: str | Path,
    metrics: Sequence[str] = ("default",),
    reference: str | Path | None = None,
    weights: str | Path | None = None,
    vbench: str | Path | None = None,
    device: str | None = None,
) -> Scored:
    """Measure any videos, made by any tool.

    Args:
        videos: Video files, or folders of them.
        metrics: Metrics or their families. `default` is klt, dis, sharpness and motion, which
            need no download. dinov2, vjepa2, fvd and cotracker3 (non-commercial) download their
            weights, and vbench needs --vbench.
        reference: A folder of real clips, for vjepa2 and fvd.
        weights: A folder with a sub-folder for each model, to use instead of downloading.
        vbench: The virtual or conda environment in which VBench is installed.
    """
    from motiontune.evaluation.metrics.interface import Resources, VideoMetric
    from motiontune.evaluation.metrics.registry import select
    from motiontune.evaluation.scoring import score_files

    names = [metrics] if isinstance(metrics, str) else metrics
    chosen = select(names)
    if not videos:
        raise InputError("Name a video, or a folder of videos, to score.")
    named = [Path(given).expanduser() for given in videos]
    paths = [path for given in named for path in _videos_at(given)]
    clips = [] if reference is None else _videos_at(Path(reference).expanduser())
    if clips and all(isinstance(metric, VideoMetric) for metric in chosen):
        say("None of these metrics uses the reference. For one that does: --metrics default vjepa2")

    scores = score_files(
        paths,
        names,
        reference=clips,
        resources=Resources.given(weights, device, vbench),
        optional={*paths, *clips} - set(named),
    )
    for fault in scores.skipped.values():
        say(f"Skipped: {fault}")

    rows = scores.videos.values()
    defined = {
        metric.name: [value for row in rows if (value := row[metric.name]) is not None]
        for metric in chosen
        if metric.name not in scores.sets
    }
    return Scored(
        videos=[{"path": str(path), **values} for path, values in scores.videos.items()],
        means={name: fmean(values) if values else None for name, values in defined.items()},
        undefined={name: len(rows) - len(values) for name, values in defined.items()},
        sets=scores.sets,
        skipped={str(path): fault for path, fault in scores.skipped.items()},
    )


def _videos_at(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check its name.")
    if not path.is_dir():
        return [path]
    if found := find_videos(path):
        return found
    raise InputError(f"There is no video in {path}. Name a folder that holds some.")


def _cell(value: str | float | None) -> str:
    return "-" if value is None else f"{value:.4g}"
