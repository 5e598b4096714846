"""What `demo` returns."""

from dataclasses import dataclass
from pathlib import Path

from motiontune.progress import counted


@dataclass(frozen=True)
class Tally:
    """One model's counts, as read from its videos' pixels."""

    samples: int
    successes: int
    """In how many samples it does the new motion."""
    copies: int
    """How many of those samples have the floor of the clips."""
    old_motions: int
    kept: int
    """How many of the motions that the base model was trained on it does."""

    def __str__(self) -> str:
        return (
            f"does the new motion in {self.successes} of {counted(self.samples, 'video')}, copies "
            f"the floor into {self.copies}, and does {self.kept} of {self.old_motions} old motions"
        )


@dataclass(frozen=True)
class Demo:
    page: Path
    motion: str
    base: Tally
    plain: Tally
    """That of a plain LoRA."""
    tuned: Tally
    """That of the preset motion."""
    verdict: str
    """The outcome of comparing the tuned model with the base model on the held-out clip."""
    sentence: str
    """The comparison's headline."""
    figures: str

    @property
    def samples(self) -> int:
        return self.tuned.samples

    @property
    def base_successes(self) -> int:
        return self.base.successes

    @property
    def tuned_successes(self) -> int:
        return self.tuned.successes

    @property
    def tally(self) -> str:
        return (
            f"The base model {self.base}.\nA plain LoRA {self.plain}.\n"
            f"The preset motion {self.tuned}."
        )

    def __str__(self) -> str:
        return f"Verdict: {self.sentence}\n{self.figures}\n{self.tally}\nOpen {self.page}"
