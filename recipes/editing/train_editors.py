"""Train the built-in model's editor, and those that this folder's README compares it with."""

from pathlib import Path

import tyro

import motiontune
from motiontune.simulator.motions import STRAIGHT, TRAINED

SEED, PAIRS = 1005, 1500
EDITORS = {
    "shipped": {"warmup_steps": 2500, "gate": 0.0},
    "direct": {"preset": "direct", "gate": 0.0},
    "warm-up": {"steps": 0},
    "behaviour": {},
    "no-preservation": {"preset": "no-preservation"},
    "no-anchor": {"preset": "no-anchor"},
}


def main(work: Path, /, editors: tuple[str, ...] = tuple(EDITORS)) -> None:
    """Train each into WORK/NAME. The same command again resumes."""
    motions = [*STRAIGHT * 3, *(name for name in TRAINED if name not in STRAIGHT)]
    motiontune.world(out=work / "pairs", pairs=PAIRS, seed=SEED, motions=motions)
    for name in editors:
        motiontune.train_editor(work / "pairs", out=work / name, model="builtin", **EDITORS[name])


if __name__ == "__main__":
    tyro.cli(main)
