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
    stopped_early: bool
    """Whether it ended because the held-out loss had stopped improving."""
    trainable_parameters: int
    total_parameters: int
    heldout_loss_before: float | None
    heldout_loss: float | None
    heldout_motion_loss_before: float | None
    heldout_motion_loss: float | None
    """The part of the loss that copying the clips' look does not lower. Only `motion` has it."""
    best_step: int | None
    """Where the motion loss was lowest or, in another preset, the whole loss."""

    @property
    def summary(self) -> str:
        """How the held-out loss has changed, in a sentence."""
        name, before, after = "Held-out loss", self.heldout_loss_before, self.heldout_loss
        if self.heldout_motion_loss is not None:
            name = "Held-out motion loss"
            before, after = self.heldout_motion_loss_before, self.heldout_motion_loss
        if before is None or after is None:
            return "Nothing is held out, so learning is not measured."
        if before == after:
            return f"{name} is {before:.4f}."
        change = f"{'fell' if after < before else 'rose'} by {abs(after / before - 1):.1%}"
        return f"{name} {change}, from {before:.4f} to {after:.4f}."

    def __str__(self) -> str:
        reason = ", and stopped since it no longer improved" if self.stopped_early else ""
        lines = [f"Trained {self.run} for {counted(self.steps, 'step')}{reason}.", self.summary]
        if self.best_step not in (None, self.steps):
            lines.append(f"It was lowest at step {self.best_step}, kept as {self.run / BEST}.")
        elif self.best_step:
            lines.append("It was still falling. To train further, run this with a higher --steps.")
        run = shlex.quote(str(self.run))
        lines += [
            f"Before and after: {self.run / PAGE}",
            f"Try it:    motiontune generate PROMPT --run {run} --out video.mp4",
            f"Export it: motiontune export {run} --out motion.safetensors",
        ]
        return "\n".join(lines)
