"""The paper's audit: can the frozen model generate an action that it will not edit in?

python recipes/editing/audit.py PAIRS [--model NAME] [--reader vjepa2]

For each pair, a self-generated demonstration and a frozen edit each get the action margin
cos(e(output), e(target)) − cos(e(output), e(source)).
"""

import json
from pathlib import Path

import numpy as np
import torch
import tyro

import motiontune
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.pairs import EditPair, read_pairs
from motiontune.devices import pick_device
from motiontune.editing.rewriting import choose_rewriter, rewrite
from motiontune.evaluation.comparison.statistics import t_interval
from motiontune.files.cache import Cache
from motiontune.perception.behaviour import action_margin, describe
from motiontune.perception.readers import open_reader
from motiontune.training.runs.base_model import window_request


def margins(pair: EditPair, prompt: str, model: str, reader: str, seed: int) -> list[float]:
    """Of the demonstration, and of the frozen edit."""
    source = motiontune.Video(pair.source.read(), pair.source.fps)
    shape = {"frames": pair.source.frames, "size": "{}x{}".format(*pair.source.size)}
    outputs = (
        motiontune.generate(prompt, model=model, seed=seed, **shape).frames,
        motiontune.edit(source, pair.instruction, model=model, frozen=True, seed=seed).frames,
    )
    read = open_reader(reader, pair.source.frames, pair.source.size, pick_device())
    with torch.no_grad():
        e = describe(read(np.stack([*outputs, pair.target.read(), source.frames])))
    return action_margin(e[:2], e[2], e[3]).tolist()


def main(
    pairs: Path, /, model: str = "builtin", reader: str = "vjepa2", rewriter: str | None = None
) -> None:
    """Print the mean margins, their 95% intervals, and how often each is the higher, as JSON."""
    pretrained = open_pretrained(model)
    found = read_pairs(pairs, window_request(pretrained), Cache())
    language = choose_rewriter(rewriter, pretrained, pick_device())
    prompts = [p.prompt or rewrite(p.source.read(), p.instruction, language) for p in found]
    if language is not None:
        language.free()
    rows = [margins(pair, prompts[n], model, reader, seed=n) for n, pair in enumerate(found)]
    demonstration, edit = np.transpose(rows)
    sides = {"demonstration": (demonstration, edit), "frozen_edit": (edit, demonstration)}
    figures = {
        name: {"margin": own.mean(), "interval": t_interval(own), "preferred": sum(own > other)}
        for name, (own, other) in sides.items()
    }
    print(json.dumps({"pairs": len(found), **figures}, indent=2, default=int))


if __name__ == "__main__":
    tyro.cli(main)
