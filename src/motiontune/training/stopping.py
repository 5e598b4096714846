"""Stopping a run once a held-out loss no longer falls."""

from collections.abc import Sequence

from motiontune.training.runs.history import LogLine

FLOW_LOSS, MOTION_LOSS = "heldout_loss", "heldout_motion_loss"
PATIENCE = 3
"""How many evaluations in a row must fail to improve."""
LEAST_GAIN = 0.01
"""To improve, an evaluation must add this share to the fall since step 0.

It is not a share of the loss itself, most of which no model can remove.
"""


def has_stopped_improving(log: Sequence[LogLine], name: str) -> bool:
    """It reads the log alone, so a resumed run stops where an unbroken one would.

    The loss at step 0 is not one to beat, so a run that starts slowly is not ended at once.
    """
    losses = [line[name] for line in log if name in line]
    earlier, latest = losses[1:-PATIENCE], losses[-PATIENCE:]
    if not earlier:
        return False
    best = min(earlier)
    return best - min(latest) <= LEAST_GAIN * max(losses[0] - best, 0)
