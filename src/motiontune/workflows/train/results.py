"""What `train` returns."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from motiontune.progress import counted
from motiontune.training.runs.folder import BEST, PAGE


@dataclass(frozen=True)
class Trained:
    run: Path
    steps: int
    trainable_parameters: int
    total_parameters: int
    heldout_loss_before: float | None
    heldout_loss: float | None
    best_step: int | None

    @property
    def summary(self) -> str:
        """How the held-out loss has changed, in a sentence."""
        before, after = self.heldout_loss_before, self.heldout_loss
        if before is None or after is None:
            return "Nothing is held out, so learning is not measured."
        if before == after:
            return f"Held-out loss is {before:.4f}."
        change = f"{'fell' if after < before else 'rose'} by {abs(after / before - 1):.1%}"
        return f"Held-out loss {change}, from {before:.4f} to {after:.4f}."

    def __str__(self) -> str:
        lines = [f"Trained {self.run} for {counted(self.steps, 'step')}.", self.summary]
        if self.best_step not in (None, self.steps):
            lines.append(f"It was lowest at step {self.best_step}, kept as {self.run / BEST}.")
        run = shlex.quote(str(self.run))
        lines += [
            f"Before and after: {self.run / PAGE}",
            f"Try it:    motiontune generate PROMPT --run {run} --out video.mp4",
            f"Export it: motiontune export {run} --out motion.safetensors",
        ]
        return "\n".join(lines)
