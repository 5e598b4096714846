"""Measure how long to train: where the stopping rule ends a run, and what few clips need.

python recipes/motion/length.py --out WORK [--clips 40]

Each run takes 600 steps. The rule reads the log alone, so it is applied to that afterwards.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import tyro
from arms import Arm

from motiontune.files.tables import aligned
from motiontune.simulator.lessons import Lesson
from motiontune.training.runs.history import read_history
from motiontune.training.stopping import MOTION_LOSS, has_stopped_improving

MOTIONS = ("bounce", "out-and-back")
SAMPLES = 40


def main(
    out: Path, clips: Sequence[int] = (40, 6, 1), motions: Sequence[str] = MOTIONS, every: int = 1
) -> None:
    """Print the counts at one in `every` of the checkpoints, and mark where the rule would stop."""
    for count, motion in product(clips, motions):
        arm = Arm(out, Lesson(motion), count, 0, "long")
        arm.weights()
        log = read_history(arm.run)
        stop = next(
            (n for n in range(len(log)) if has_stopped_improving(log[: n + 1], MOTION_LOSS)), None
        )
        rows = [["step", "motion loss", "new", "copies", ""]]
        for step in range(60 * every, len(log), 60 * every):
            found = arm.count("new_motion", step, samples=SAMPLES)
            loss = f"{log[step][MOTION_LOSS]:.4f}" if MOTION_LOSS in log[step] else ""
            shares = (f"{found[name]:.0%}" for name in ("new", "copies"))
            rows.append([str(step), loss, *shares, "stops" if step == stop else ""])
        print(f"{motion}, from {count} clips:\n{aligned(rows, [4])}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
