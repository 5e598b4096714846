"""Measure the preset `motion` beside a plain LoRA, and with each of its terms left out.

python recipes/motion/table.py --out WORK [--rows six one] [--seeds 0] [--methods motion]

It resumes, and processes that are given different rows, seeds or methods can share WORK.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from arms import Arm

from motiontune.files.tables import aligned, write_table
from motiontune.simulator.lessons import Lesson

BLOCK = ("bounce", "zigzag", "hop", "stairs")
CAMERA = ("pan-right", "zoom-in", "orbit", "nod")
"""The last two of each were never trained on while the method was being chosen."""
PLAIN_CHOICES = ((60, 1.0), (120, 1.0), (200, 1.0), (200, 0.7))
"""The steps and strengths among which the plain LoRA's best is taken, for each run."""
COLUMNS = ("new", "copies", "old", "from_image")


class Row(NamedTuple):
    motions: Sequence[str]
    clips: int
    repeated: Sequence[str]
    """The methods that are run on every seed."""
    once: Sequence[str]
    """Those that are run on seed 0 alone."""
    hand_held: bool = False


ROWS = {
    "six": Row(
        BLOCK, 6, ["motion", "plain", "base"], ["no mask", "no preserving", "with the head"]
    ),
    "one": Row(BLOCK, 1, ["motion"], ["plain"]),
    "hand-held": Row(BLOCK, 6, ["motion"], ["plain", "no steadying"], hand_held=True),
    "camera": Row(CAMERA, 6, ["motion"], ["plain", "base"]),
    "capacity": Row(BLOCK[:2], 6, [], ["motion", "rank 2", "rank 32", "feed-forward"]),
}


def measure(arm: Arm, with_images: bool) -> dict[str, float]:
    """A plain LoRA is taken where it does the new motion most, and then where it copies least."""

    def merit(choice: tuple[int, float]) -> tuple[float, float]:
        counts = arm.count("new_motion", *choice)
        return counts["new"], -counts["copies"]

    choice = max(PLAIN_CHOICES, key=merit) if arm.method == "plain" else ()
    kinds = ["new_motion", "old_motions", *(["from_images"] if with_images else [])]
    return {name: share for kind in kinds for name, share in arm.count(kind, *choice).items()}


def arms(out: Path, row: Row, seed: int) -> Iterator[Arm]:
    for method, motion in product([*row.repeated, *(() if seed else row.once)], row.motions):
        yield Arm(out, Lesson(motion, row.hand_held), row.clips, seed, method)


def main(
    out: Path,
    rows: Sequence[str] = tuple(ROWS),
    seeds: Sequence[int] = (0, 1, 2),
    methods: Sequence[str] = (),
) -> None:
    """Write each run's counts to WORK/motion.csv, and print their means."""
    lines, groups = [], defaultdict(list)
    for seed, name in product(seeds, rows):
        for arm in arms(out, ROWS[name], seed):
            if not methods or arm.method in methods:
                found = measure(arm, name == "six" and arm.method in ("motion", "plain"))
                shares = [found.get(column, np.nan) for column in COLUMNS]
                lines.append([name, arm.method, arm.lesson.motion, str(seed), *cells(shares)])
                groups[name, arm.method].append(shares)
                print(*lines[-1], sep=", ", flush=True)
    write_table(out / "motion.csv", ["row", "method", "motion", "seed", *COLUMNS], sorted(lines))
    means = [[*key, str(len(own)), *cells(np.mean(own, axis=0))] for key, own in groups.items()]
    print(aligned([["row", "method", "runs", *COLUMNS], *means], [0, 1]))


def cells(shares: Sequence[float]) -> list[str]:
    return ["" if np.isnan(share) else f"{share:.2f}" for share in shares]


if __name__ == "__main__":
    tyro.cli(main)
