"""What `train` returns."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from motiontune.progress import clock, counted
from motiontune.training.runs.folder import BEST, PAGE

GIB = 2**30


@dataclass(frozen=True)
class Estimate:
    """What a run would train, and what it would cost."""

    trainable_parameters: int
    total_parameters: int
    clips: int
    heldout_clips: int
    shapes: dict[str, int]
    """How many windows there are of each FRAMESxHEIGHTxWIDTH."""
    fps: float
    device: str
    checkpointed_blocks: int
    offloaded_blocks: int
    fp8: bool
    seconds: float | None
    """For the steps that are left, without encoding and previews. None on a stated card."""
    memory_bytes: int
    free_bytes: int
    host_memory_bytes: int
    """In main memory beside a GPU, for each worker."""
    refusal: str | None
    """Why the job would be refused for its memory, and what would fit."""
    settings: dict[str, Any]

    def __str__(self) -> str:
        shapes = ", ".join(f"{count} of {shape}" for shape, count in self.shapes.items())
        time = "" if self.seconds is None else f"a time of about {clock(self.seconds)}, and "
        offload = f" and {self.offloaded_blocks} offloaded" * (self.offloaded_blocks > 0)
        passes = self.settings["steps"] * self.settings["batch_size"] / self.clips
        lines = [
            f"{counted(self.clips, 'clip')} to train on and {self.heldout_clips} held out, at "
            f"{self.fps:.4g} fps.",
            f"Windows, as frames x height x width: {shapes}.",
            f"Preset {self.settings['preset']}: {self.trainable_parameters:,} of "
            f"{self.total_parameters:,} parameters, {counted(self.settings['steps'], 'step')} of "
            f"{counted(self.settings['batch_size'], 'clip')} ({passes:,.1f} epochs).",
            f"Expect {time}{self.memory_bytes / GIB:.1f} GiB of memory on {self.device} "
            f"({self.free_bytes / GIB:.1f} free), with "
            f"{counted(self.checkpointed_blocks, 'block')} checkpointed{offload}.",
        ]
        if self.host_memory_bytes:
            lines.append(
                f"Each worker needs {self.host_memory_bytes / GIB:.1f} GiB of main memory."
            )
        if self.fp8:
            lines.append("The frozen weights are stored in fp8, which changes the result a little.")
        return "\n".join(filter(None, [*lines, self.refusal]))


@dataclass(frozen=True)
class Trained:
    run: Path
    steps: int
    trainable_parameters: int
    total_parameters: int
    heldout_loss_before: float | None
    heldout_loss: float | None
    best_step: int | None

    def __str__(self) -> str:
        lines = [f"Trained {self.run} for {counted(self.steps, 'step')}."]
        lines.append(learning_summary(self.heldout_loss_before, self.heldout_loss))
        if self.best_step not in (None, self.steps):
            lines.append(f"It was lowest at step {self.best_step}, kept as {self.run / BEST}.")
        run = shlex.quote(str(self.run))
        lines += [
            f"Before and after: {self.run / PAGE}",
            f"Try it:    motiontune generate PROMPT --run {run} --out video.mp4",
            f"Export it: motiontune export {run} --out motion.safetensors",
        ]
        return "\n".join(lines)


def learning_summary(before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return "Nothing is held out, so learning is not measured."
    if before == after:
        return f"Held-out loss is {before:.4f}."
    change = f"{'fell' if after < before else 'rose'} by {abs(after / before - 1):.1%}"
    return f"Held-out loss {change}, from {before:.4f} to {after:.4f}."
