"""What `train-editor` returns."""

from dataclasses import dataclass
from pathlib import Path

from motiontune.evaluation.gates.verdict import Gates
from motiontune.progress import counted
from motiontune.training.runs.folder import PAGE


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
        unjudged = ", and not every gate was judged" if any(g.unjudged for g in self.edits) else ""
        return (
            f"Trained an editor for {counted(self.steps, 'step')}. Its edits fail a gate on "
            f"{failing} of {counted(len(self.edits), f'{pairs} pair')}{unjudged}.\n"
            f"Open {self.run / PAGE}, or edit with: motiontune edit SOURCE INSTRUCTION "
            f"--run {self.run} --out edited.mp4"
        )
