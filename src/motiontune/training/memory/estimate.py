"""What a dry run returns."""

from dataclasses import dataclass
from typing import Any

from motiontune.progress import clock, counted

GIB = 2**30


@dataclass(frozen=True)
class Part:
    """What one kind of work in a run costs."""

    flops: float
    """Floating-point operations."""
    seconds: float | None
    """None for a card that this machine lacks."""


@dataclass(frozen=True)
class Estimate:
    """What a run would train, and what it would cost."""

    trainable_parameters: int
    total_parameters: int
    sample: str
    """What `clips` counts: "clip", or "pair" for an editor."""
    clips: int
    heldout_clips: int
    shapes: dict[str, int]
    """How many windows there are of each FRAMESxHEIGHTxWIDTH."""
    fps: float
    steps: int
    device: str
    checkpointed_blocks: int
    offloaded_blocks: int
    fp8: bool
    seconds: float | None
    """The time for the rest of the run, besides downloading, loading and tracking. An editor's is
    that of its steps alone. None where it cannot be estimated: for a card that this machine lacks,
    and for behaviour supervision."""
    flops: float | None
    """The floating-point operations of all the parts. None for an editor."""
    parts: dict[str, Part]
    """A LoRA's training, evaluation, previews and encoding."""
    memory_bytes: int
    free_bytes: int
    host_memory_bytes: int
    """The main memory that each worker needs, when it trains on a GPU."""
    refusal: str | None
    """Why the job would be refused for its memory, and what would fit."""
    settings: dict[str, Any]

    def __str__(self) -> str:
        shapes = ", ".join(f"{count} of {shape}" for shape, count in self.shapes.items())
        time = "" if self.seconds is None else f"a time of about {clock(self.seconds)}, and "
        offload = f" and {self.offloaded_blocks} offloaded" if self.offloaded_blocks else ""
        epochs = self.steps * self.settings["batch_size"] / self.clips
        limit = "at most " if self.settings.get("early_stop") else ""
        lines = [
            f"{counted(self.clips, self.sample)} to train on and {self.heldout_clips} held out, at "
            f"{self.fps:.4g} fps.",
            f"Windows, as frames x height x width: {shapes}.",
            f"Preset {self.settings['preset']}: {self.trainable_parameters:,} of "
            f"{self.total_parameters:,} parameters, {limit}{counted(self.steps, 'step')} of "
            f"{counted(self.settings['batch_size'], self.sample)} ({epochs:,.1f} epochs).",
            f"Expect {time}{self.memory_bytes / GIB:.1f} GiB of memory on {self.device} "
            f"({self.free_bytes / GIB:.1f} free), with "
            f"{counted(self.checkpointed_blocks, 'block')} checkpointed{offload}.",
        ]
        if self.flops:
            lines.append(self._arithmetic(self.flops))
        if self.host_memory_bytes:
            lines.append(
                f"Each worker needs {self.host_memory_bytes / GIB:.1f} GiB of main memory."
            )
        if self.fp8:
            lines.append("The frozen weights are stored in fp8, which changes the result a little.")
        return "\n".join(filter(None, [*lines, self.refusal]))

    def _arithmetic(self, total: float) -> str:
        parts = []
        for name, part in self.parts.items():
            time = "" if part.seconds is None else f" ({clock(part.seconds)})"
            parts.append(f"{name} {part.flops / total:.0%}{time}")
        amount = f"{total / 1e15:,.1f} PFLOP" if total >= 1e15 else f"{total / 1e12:.3g} TFLOP"
        return f"The work is {amount}: {', '.join(parts)}."
