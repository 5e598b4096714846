"""What a verdict needs to know about a metric: its name in words, and which way is better."""

from dataclasses import dataclass

from motiontune.evaluation.comparison.table import Scores
from motiontune.evaluation.metrics.interface import Better
from motiontune.evaluation.metrics.registry import metrics

CYCLE_ERROR = "klt_cycle_error"
HELDOUT_LOSS = "heldout_loss"
MOTION_LOSS = "heldout_motion_loss"
ORDER_CONTRAST = "order_contrast"
FEATURE_DISTANCE = "vjepa2_distance"
TRAVEL = "klt_travel"
WOBBLE = "wobble"
SWERVE = "swerve"

LOSSES = (MOTION_LOSS, HELDOUT_LOSS)
"""The primary metrics that need a model. Tables from 0.3.0 and before have only the second."""
TO_REFERENCE = (*LOSSES, FEATURE_DISTANCE)
"""With one of these as the primary metric, the question is "did it learn the clips"."""

_OF_MODELS = {
    HELDOUT_LOSS: "Flow loss on the reference clips, at fixed noise.",
    MOTION_LOSS: "Flow loss on the reference clips, without the error that all frames share.",
    ORDER_CONTRAST: "Flow loss on a reference clip, minus that on its frames in a wrong order.",
}
_SPELLINGS = {
    "klt": "KLT",
    "dis": "DIS",
    "cotracker": "CoTracker3",
    "cotracker3": "CoTracker3",
    "dinov2": "DINOv2",
    "vjepa2": "V-JEPA2",
    "vbench": "VBench",
    "fvd": "FVD",
    "mmd": "MMD",
    "heldout": "held-out",
}


@dataclass(frozen=True)
class Criterion:
    name: str
    about: str = ""
    better: Better | None = None
    log_ratio: bool = False

    @property
    def sign(self) -> int:
        """1 if higher is better, −1 if lower is, and 0 if neither is."""
        return {"lower": -1, "higher": 1, None: 0}[self.better]

    @property
    def label(self) -> str:
        """The name as a sentence spells it."""
        return " ".join(_SPELLINGS.get(word, word) for word in self.name.split("_"))

    @property
    def title(self) -> str:
        return self.label[:1].upper() + self.label[1:]


def criterion(name: str) -> Criterion:
    """A metric that we do not know is paired by difference, and has no better direction."""
    if name in _OF_MODELS:
        return Criterion(name, _OF_MODELS[name], "lower")
    if metric := metrics().get(name):
        return Criterion(name, metric.about, metric.better, metric.pairing == "log_ratio")
    return Criterion(name)


def default_primary(scores: Scores) -> str:
    """Cycle error or, with reference clips, the distance to them. No score affects the choice."""
    if not scores.has_reference:
        return CYCLE_ERROR
    scored = (loss for loss in LOSSES if all(scores.of(name, loss) for name in scores.variants))
    return next(scored, FEATURE_DISTANCE)
