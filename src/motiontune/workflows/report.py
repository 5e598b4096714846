"""`motiontune report`: statistics, a verdict and a page, from a table of scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from motiontune.errors import InputError
from motiontune.evaluation.comparison.contests import Contest, contests
from motiontune.evaluation.comparison.criteria import criterion, default_primary
from motiontune.evaluation.comparison.record import COMPARISON, SCORES, ComparisonRecord
from motiontune.evaluation.comparison.results import Results, conclude
from motiontune.evaluation.comparison.table import read_scores, write_scores
from motiontune.evaluation.metrics.interface import Better
from motiontune.files.outputs import claim_folder, real_path, spare_inputs
from motiontune.files.storage import file_digest, write_json, write_text
from motiontune.files.tables import write_table
from motiontune.pages.latex import summary_latex
from motiontune.settings import choose

REPORT_FILES = ("report.html", "results.json", "effects.csv", "summary.csv", "summary.tex")
"""What a report writes beside its table of scores."""


def report(
    scores: str | Path,
    *,
    out: str | Path,
    control: str | None = None,
    metric: str | None = None,
    better: Better | None = None,
) -> Results:
    """Judge each variant in a table of scores against a control, and write a page.

    Args:
        scores: A CSV file with the columns variant, seed, prompt, metric and value, and perhaps
            domain; or a comparison's folder. The seed is the training seed. An empty value is
            undefined.
        out: The folder for report.html, results.json and the tables.
        control: The variant that the others are compared with. A comparison's folder names it.
        metric: The primary metric, which should be chosen before looking at any result. By default
            it is klt_cycle_error or, if the table has reference clips, the distance to them.
        better: Which direction is better, for a primary metric that motiontune does not know.
    """
    path, out = Path(scores).expanduser(), Path(out).expanduser()
    path = path / SCORES if path.is_dir() else path
    judged, record = _read(path, control, metric, better)
    in_place = real_path(out) == real_path(path.parent)
    of_comparison = in_place and (out / COMPARISON).exists()
    # A table that is already in its place stays as it is, with any columns of the user's.
    copies_table = not (of_comparison or (in_place and path.name == SCORES))
    written = [*REPORT_FILES, SCORES] if copies_table else REPORT_FILES
    spare_inputs([out / name for name in written], [path])
    with claim_folder(out, "comparison" if of_comparison else "report"):
        if copies_table:
            table = judged[0].scores
            write_scores(out / SCORES, table.rows(), table.domains, table.tuned_from)
        return _write(judged, record, path, out)


def report_in_place(folder: Path) -> Results:
    """Write the report of the comparison in `folder`, whose lock the caller holds."""
    return _write(*_read(folder / SCORES), folder / SCORES, folder)


def _read(
    path: Path, control: str | None = None, metric: str | None = None, better: Better | None = None
) -> tuple[list[Contest], ComparisonRecord]:
    record = ComparisonRecord.in_folder(path.parent) if path.name == SCORES else ComparisonRecord()
    scores = read_scores(path, record.names)
    scores = replace(scores, domains=scores.domains or record.domains)
    if not (control := control or record.control):
        raise InputError(f"Name the control with --control: {' or '.join(scores.variants)}.")
    choose("variant", control, scores.variants)
    if control != record.control:  # Side effects were measured against the record's control.
        record = record.model_copy(update={"side_effects": {}})
    planned = record.metric or default_primary(scores)
    primary = criterion(choose("metric", metric, scores.metrics) if metric else planned)
    if better and primary.better not in (None, better):
        raise InputError(f"{primary.name} is better when it is {primary.better}. Drop --better.")
    if not (better or primary.better):
        raise InputError(f"Is {primary.name} better lower or higher? Say which with --better.")
    if record.hashes and primary.name != planned:
        note = (
            f"The comparison planned to judge by {planned}; {primary.name} was chosen afterwards."
        )
        record = record.model_copy(update={"notes": [*record.notes, note]})

    judged = contests(scores, control, replace(primary, better=better or primary.better))
    if not judged:
        raise InputError(f"{path} has only {control}. Add the rows of another variant.")
    for contest in judged:
        if not any(pairs.matched for pairs in contest.pairs.values()):
            raise InputError(
                f"{path}: no row of {contest.variant} has the same seed, prompt and metric as a "
                f"row of {control}. Give matched videos the same seed and prompt."
            )
    return judged, record


def _write(judged: Sequence[Contest], record: ComparisonRecord, table: Path, out: Path) -> Results:
    from motiontune.pages.comparison import write_comparison_page

    videos = record.intact_videos(table.parent)
    gone = len(record.videos) - len(videos)
    notes = [f"Videos that have since changed or gone are not shown: {gone}."] if gone else []
    hashes = record.hashes | {"table of scores": file_digest(table)}
    record = record.model_copy(update={"notes": record.notes + notes, "hashes": hashes})

    results = conclude(judged, record, out / "report.html")
    write_comparison_page(results, judged, record, videos, table.parent)
    rows = [effect.cells() for effect in results.effects]
    write_table(out / "effects.csv", list(rows[0]), [list(row.values()) for row in rows])
    results.summary.write_csv(out / "summary.csv")
    write_text(out / "summary.tex", summary_latex(results.summary))
    # The page's path is left out, so that the file does not depend on where it is written.
    write_json(out / "results.json", results.model_dump(mode="json", exclude={"page"}))
    return results
