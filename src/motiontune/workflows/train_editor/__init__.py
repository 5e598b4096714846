"""`motiontune train-editor`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from motiontune.data.pairs import read_pairs
from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import Gates
from motiontune.files.cache import Cache
from motiontune.progress import counted
from motiontune.training.launch import has_peers
from motiontune.training.runs.base_model import remembered_model, window_request
from motiontune.training.runs.changes import with_recorded
from motiontune.training.runs.dashboards import require_installed
from motiontune.training.runs.folder import PAGE
from motiontune.training.runs.record import earlier_record
from motiontune.workflows.edit.models import open_editing_model
from motiontune.workflows.train_editor.settings import EditorSettings


@dataclass(frozen=True)
class TrainedEditor:
    run: Path
    steps: int
    trainable_parameters: int
    gate: float
    heldout_loss: float | None
    """The flow loss on held-out pairs. None if none is held out, as with under ten pairs."""
    heldout_action_loss: float | None
    edits: tuple[Gates, ...]
    """The gates of the few edits on its page. Their pairs are held out, if any are."""

    def __str__(self) -> str:
        failing = sum(bool(gates.failed) for gates in self.edits)
        pairs = "training" if self.heldout_loss is None else "held-out"
        unjudged = ", and not every gate was judged" * any(gates.unjudged for gates in self.edits)
        return (
            f"Trained an editor for {counted(self.steps, 'step')}. Its edits fail a gate on "
            f"{failing} of {counted(len(self.edits), f'{pairs} pair')}{unjudged}.\n"
            f"Open {self.run / PAGE}, or edit with: motiontune edit SOURCE INSTRUCTION "
            f"--run {self.run} --out edited.mp4"
        )


def train_editor(
    pairs: str | Path, *, out: str | Path, **settings: Annotated[object, EditorSettings]
) -> TrainedEditor:
    """Train a model to take its action from a demonstration. The same command again resumes.

    Args:
        pairs: A manifest with a source, a target and an instruction on each line, or the folder
            that holds pairs.jsonl.
        out: The run's folder, which gets the weights, the log and report.html.
    """
    if has_peers():
        raise InputError("train-editor takes one device. Run it without torchrun.")
    folder = Path(out).expanduser()
    chosen = EditorSettings.parse({k: v for k, v in settings.items() if v is not None})
    require_installed(chosen.dashboard)
    earlier = earlier_record(folder, "editor")
    pretrained = open_editing_model(remembered_model(chosen.model, earlier))
    # A run that has taken no step may restart with other settings.
    begun = earlier if earlier and _has_stepped(folder) else None
    chosen = with_recorded(chosen, begun) if begun else chosen
    resolved = chosen.resolve(pretrained)
    if not sum(resolved.phases):
        raise InputError("There is nothing to train in 0 steps. Raise --steps.")
    source = Path(pairs).expanduser()
    found = read_pairs(source, window_request(pretrained, chosen.frames, chosen.size), Cache())

    from motiontune.workflows.train_editor.job import EditorJob

    job = EditorJob(resolved, pretrained, source, found, folder, begun)
    editor, records, edits = job.run(resuming=earlier is not None)
    return TrainedEditor(
        run=folder,
        steps=sum(resolved.phases),
        trainable_parameters=sum(parameter.numel() for parameter in editor.parameters()),
        gate=editor.config.gate,
        heldout_loss=records[-1].get("heldout_loss"),
        heldout_action_loss=records[-1].get("heldout_action_loss"),
        edits=edits,
    )


def _has_stepped(folder: Path) -> bool:
    from motiontune.training.state import saved_step

    return saved_step(folder) > 0
