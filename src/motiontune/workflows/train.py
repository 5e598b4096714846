"""`motiontune train`"""

from pathlib import Path
from typing import Annotated

from motiontune.backbone.checkpoint import open_checkpoint
from motiontune.training.run import RECORD, RunRecord, find_weights, read_record
from motiontune.workflows.planning import require_image_model, window_request
from motiontune.workflows.train_results import Estimate, Trained
from motiontune.workflows.train_settings import TrainSettings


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
    earlier = read_record(folder) if (folder / RECORD).is_file() else None
    checkpoint = open_checkpoint(chosen.model or _remembered_model(earlier, chosen.init))
    window_request(checkpoint, chosen.frames, chosen.size)  # refuses before torch has loaded
    if chosen.image_share:
        require_image_model(checkpoint)

    from motiontune.workflows.train_job import run_job
    from motiontune.workflows.train_plan import plan_training

    plan = plan_training(Path(clips).expanduser(), chosen, checkpoint, earlier)
    return plan.estimate() if dry_run else run_job(plan, folder, resuming=earlier is not None)


def _remembered_model(earlier: RunRecord | None, init: str | None) -> str | None:
    if earlier is not None:
        return earlier.model
    start = find_weights(init)[1] if init else None
    return start.record.model if start else None
