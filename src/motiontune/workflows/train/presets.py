"""The variants of training. They differ in these switches and in nothing else."""

from dataclasses import dataclass
from pathlib import Path

PAPER_SETTINGS = Path(__file__).with_name("paper.toml")
TRACK_WEIGHT, VISIBILITY_WEIGHT = 0.10, 0.05
"""The paper's L_str = 0.10 L_trk + 0.05 L_vis."""


@dataclass(frozen=True)
class Preset:
    track_loss: bool = False
    feedback: bool = False
    surgery: bool = False
    max_gradient_ratio: float = 0.0
    """0 leaves the track gradient unbounded, as the paper does."""
    steady: bool = False
    motion_only: bool = False
    """Whether to keep the frozen model's look and other prompts, and to steady shaky clips."""
    frozen_passes: float = 0.0
    """For the estimate: how many more passes without gradients a sample takes, on average."""


PRESETS = {
    "motion": Preset(motion_only=True, frozen_passes=1),
    "flow": Preset(),
    "predict": Preset(track_loss=True),
    "feedback": Preset(track_loss=True, feedback=True),
    "full": Preset(track_loss=True, feedback=True, surgery=True),
    # The feedback is not a LoRA. Without it, the export is exactly what was trained.
    # The track loss is about 100 times larger on real video than on the built-in model's world.
    "portable": Preset(track_loss=True, surgery=True, max_gradient_ratio=0.25),
    "steady": Preset(steady=True, frozen_passes=1),
}
