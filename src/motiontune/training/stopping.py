"""Stopping a run once its held-out motion loss no longer falls."""

from collections.abc import Sequence

from motiontune.training.runs.history import LogLine

MOTION_LOSS = "heldout_motion_loss"
PATIENCE = 2
"""How many evaluations in a row must fail to improve."""
LEAST_GAIN = 0.01
"""The share by which an evaluation must beat the best of those before, to count as improving."""


def has_stopped_improving(log: Sequence[LogLine]) -> bool:
    """It reads the log alone, so a resumed run stops where an unbroken one would.

    The loss at step 0 is left out, so that a run which starts slowly is not ended at once.
    """
    losses = [line[MOTION_LOSS] for line in log if line["step"] and MOTION_LOSS in line]
    earlier, latest = losses[:-PATIENCE], losses[-PATIENCE:]
    return bool(earlier) and min(latest) > (1 - LEAST_GAIN) * min(earlier)
