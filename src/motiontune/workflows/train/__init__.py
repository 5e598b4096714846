"""`motiontune train`"""

from pathlib import Path
from typing import Annotated

from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.training.memory.estimate import Estimate
from motiontune.training.runs.base_model import (
    remembered_model,
    require_image_model,
    require_text_model,
    window_request,
)
from motiontune.training.runs.dashboards import require_installed
from motiontune.training.runs.folder import find_weights
from motiontune.training.runs.record import RunRecord
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train.results import Trained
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
    chosen = TrainSettings.gather(config, settings)
    require_installed(chosen.dashboard)
    start = RunStart.find(out, "lora")
    pretrained = open_pretrained(_model(chosen, start.earlier))
    # This refuses a bad length or size before torch has loaded.
    window_request(pretrained, chosen.frames, chosen.size, max_size=chosen.max_size)
    if chosen.image_share:
        require_image_model(pretrained)
    if chosen.image_share not in (None, 1):
        require_text_model(pretrained, "Drop --image-share.")

    from motiontune.training.runs.driver import drive
    from motiontune.workflows.train.plan import plan_job

    job = plan_job(Path(clips).expanduser(), start, start.settings(chosen), pretrained, dry_run)
    return job.estimate() if dry_run else drive(job)


def _model(chosen: TrainSettings, earlier: RunRecord | None) -> str | None:
    """By default the model of the run that is resumed, or else that of the warm start."""
    start = find_weights(chosen.init)[1] if chosen.init else None
    return remembered_model(chosen.model, earlier or (start.record if start else None))
