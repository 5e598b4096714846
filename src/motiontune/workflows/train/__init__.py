"""`motiontune train`"""

from pathlib import Path
from typing import Annotated

from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.training.runs.base_model import (
    remembered_model,
    require_image_model,
    require_text_model,
    window_request,
)
from motiontune.training.runs.changes import with_recorded
from motiontune.training.runs.dashboards import require_installed
from motiontune.training.runs.folder import find_weights
from motiontune.training.runs.record import RunRecord, earlier_record
from motiontune.workflows.train.results import Estimate, Trained
from motiontune.workflows.train.settings import TrainSettings


def train(
    clips: str | Path,
    *,
    out: str | Path,
    config: str | Path | None = None,
    dry_run: bool = False,
    **settings: Annotated[object, TrainSettings],
) -> Trained | Estimate:
    """Fine-tune a model on captioned clips. The same command again resumes.

    Args:
        clips: A folder of videos with same-named .txt captions, or a manifest. A sub-folder is a
            domain.
        out: The run's folder, which gets the weights, the log and report.html.
        config: A TOML file of these settings, or "paper" for those of AcrossVAM2.0.
        dry_run: Say what would be trained and what it would cost, from config files alone.
    """
    folder = Path(out).expanduser()
    chosen = TrainSettings.gather(config, settings)
    require_installed(chosen.dashboard)
    earlier = earlier_record(folder)
    pretrained = open_pretrained(_model(chosen, earlier))
    window_request(pretrained, chosen.frames, chosen.size)  # refuses before torch has loaded
    if chosen.image_share:
        require_image_model(pretrained)
    if chosen.image_share not in (None, 1):
        require_text_model(pretrained, "Drop --image-share.")

    from motiontune.training.state import saved_step
    from motiontune.workflows.train.job import run_job
    from motiontune.workflows.train.plan import plan_training

    done = saved_step(folder)
    # A run that has taken no step may restart with other settings.
    begun = earlier if done else None
    chosen = with_recorded(chosen, begun) if begun else chosen
    source = Path(clips).expanduser()
    plan = plan_training(source, folder, chosen, pretrained, begun, done, dry_run)
    return plan.estimate() if dry_run else run_job(plan, folder, has_record=earlier is not None)


def _model(chosen: TrainSettings, earlier: RunRecord | None) -> str | None:
    """A run passes its model on to a run that it starts."""
    start = find_weights(chosen.init)[1] if chosen.init else None
    return remembered_model(chosen.model, earlier or (start.record if start else None))
