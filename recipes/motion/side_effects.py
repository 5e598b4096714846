"""Check the side effects that `compare` reports against the simulated world's exact counts.

python recipes/motion/side_effects.py --out WORK

It takes the LoRAs of `table.py`, as files, and adds one of zeros.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import tyro
from arms import Arm
from safetensors.numpy import load_file, save_file
from scipy.stats import spearmanr
from table import BLOCK

import motiontune
from motiontune.files.tables import aligned, write_table
from motiontune.simulator.lessons import Lesson

LORAS = (
    *(("plain", step) for step in (20, 60, 200)),
    *((method, None) for method in ("motion", "no mask", "no preserving")),
)
"""For each lesson, the methods and their steps."""
HARMS = ("copying", "forgetting")


def measure(out: Path, motion: str) -> Iterator[list]:
    """For each LoRA, its name, and then each harm's measure, flag and exact share."""
    folder, exact = out / "side-effects" / motion, {}
    folder.mkdir(parents=True, exist_ok=True)
    for method, step in LORAS:
        arm, name = Arm(out, Lesson(motion), 6, 0, method), f"{motion} {method} {step or 'last'}"
        shutil.copy(arm.weights(step), folder / f"{name}.safetensors")
        counts = arm.count("new_motion", step) | arm.count("old_motions", step)
        exact[name] = {"copying": counts["copies"], "forgetting": 1 - counts["old"]}
    if motion == BLOCK[0]:
        zeros = {name: 0 * weight for name, weight in load_file(arm.weights()).items()}
        save_file(zeros, folder / "zeros.safetensors")
        exact["zeros"] = dict.fromkeys(HARMS, 0.0)
    files = [folder / f"{name}.safetensors" for name in exact]
    results = motiontune.compare(
        "base", *files, reference=arm.source, model="builtin", max_clips=4, out=folder / "report"
    )
    for name, shares in exact.items():
        found = results.side_effects[name]
        yield [name, *(x for h in HARMS for x in (found[h].value, found[h].flagged, shares[h]))]


def main(out: Path) -> None:
    """Write WORK/side_effects.csv, and print it with the rank correlations."""
    rows = [row for motion in BLOCK for row in measure(out, motion)]
    header = ["lora", *(f"{harm}{end}" for harm in HARMS for end in ("", "_flagged", "_exact"))]
    cells = [[f"{x:.2f}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    write_table(out / "side_effects.csv", header, cells)
    print(aligned([header, *cells], [0]))
    trained = [row for row in rows if row[0] != "zeros"]
    for harm in HARMS:
        place = header.index(harm)
        rho = spearmanr([(row[place], row[place + 2]) for row in trained]).statistic
        print(f"{harm}: Spearman's correlation is {rho:.2f} over {len(trained)} LoRAs.")


if __name__ == "__main__":
    tyro.cli(main)
