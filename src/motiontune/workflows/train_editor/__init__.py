"""`motiontune train-editor`"""

from pathlib import Path
from typing import Annotated

from motiontune.data.pairs import read_pairs
from motiontune.editing.models import open_editing_model
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.base_model import remembered_model, window_request
from motiontune.training.runs.dashboards import require_installed
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train_editor.results import TrainedEditor
from motiontune.workflows.train_editor.settings import EditorSettings


def train_editor(
    pairs: str | Path,
    *,
    out: str | Path,
    config: str | Path | None = None,
    dry_run: bool = False,
    **settings: Annotated[object, EditorSettings],
) -> TrainedEditor | Estimate:
    """Train a model to take its action from a demonstration. The same command again resumes.

    Args:
        pairs: A manifest with a source, a target and an instruction on each line, or the folder
            that holds pairs.jsonl.
        out: The run's folder, which gets the weights, the log and report.html.
        config: A TOML file of these settings.
        dry_run: Say what would be trained and what memory it would take, from config files alone.
    """
    chosen = EditorSettings.gather(config, settings)
    require_installed(chosen.dashboard)
    start = RunStart.find(out, "editor")
    pretrained = open_editing_model(remembered_model(chosen.model, start.earlier))
    resolved = start.settings(chosen).resolve(pretrained)
    if not sum(resolved.phases):
        raise InputError("There is nothing to train in 0 steps. Raise --steps.")
    source = Path(pairs).expanduser()
    found = read_pairs(source, window_request(pretrained, resolved.frames, resolved.size), Cache())

    from motiontune.training.runs.driver import drive
    from motiontune.workflows.train_editor.job import EditorJob
    from motiontune.workflows.train_editor.plan import plan_editor

    job = EditorJob(*plan_editor(source, found, start, resolved, pretrained, dry_run))
    return job.estimate() if dry_run else drive(job)
