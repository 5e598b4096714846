"""Check the side effects that `compare` reports against the simulated world's exact counts.

python recipes/motion/side_effects.py LORAS --out COMPARISONS

LORAS holds NAME.safetensors, a LoRA of the built-in model, and beside each NAME.json. That gives
`clips`, the folder it was trained on; `copies`, the share of its samples that copy their floor; and
`old`, the share that still do a motion that the base model knew. A LoRA of zeros is added.
"""

import json
from collections import defaultdict
from pathlib import Path

import tyro
from safetensors.numpy import load_file, save_file
from scipy.stats import spearmanr

from motiontune import compare
from motiontune.evaluation.comparison.record import Harm, SideEffect
from motiontune.files.tables import aligned, write_table

HARMS: tuple[Harm, ...] = ("copying", "forgetting")


def main(loras: Path, /, out: Path) -> None:
    """Print each LoRA's measures beside its exact rates, and then their rank correlations."""
    exact, by_clips = {}, defaultdict(list)
    for path in sorted(loras.glob("*.json")):
        counts = json.loads(path.read_text())
        exact[path.stem] = {"copying": counts["copies"], "forgetting": 1 - counts["old"]}
        by_clips[loras / counts["clips"]].append(path.with_suffix(".safetensors"))

    out.mkdir(parents=True, exist_ok=True)
    first, zeros = next(iter(by_clips.values())), out / "zeros.safetensors"
    save_file({name: 0 * weight for name, weight in load_file(first[0]).items()}, zeros)
    first.append(zeros)

    found: dict[str, dict[Harm, SideEffect]] = {}
    for clips, files in by_clips.items():
        results = compare("base", *files, reference=clips, model="builtin", out=out / clips.name)
        found |= results.side_effects

    header = ["lora", *(f"{harm}{end}" for harm in HARMS for end in ("", "_flagged", "_exact"))]
    rows = [
        [
            name,
            *(cell for harm in HARMS for cell in cells(own[harm], exact.get(name, {}).get(harm))),
        ]
        for name, own in found.items()
    ]
    write_table(out / "side_effects.csv", header, rows)
    print(aligned([header, *rows], [0]))
    for harm in HARMS:
        rho = spearmanr([(found[name][harm].value, exact[name][harm]) for name in exact]).statistic
        print(f"{harm}: Spearman's correlation is {rho:.2f} over {len(exact)} LoRAs.")


def cells(effect: SideEffect, exact: float | None) -> list[str]:
    flagged = "yes" if effect.flagged else "no"
    return [f"{effect.value:.3f}", flagged, "" if exact is None else f"{exact:.2f}"]


if __name__ == "__main__":
    tyro.cli(main)
