"""How often editors of the built-in model pass every gate, on new pairs of the world."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
import tyro

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.editing.adapter import source_context
from motiontune.editing.editor import Editor
from motiontune.editing.models import shipped_editor
from motiontune.editing.rewriting import rewrite
from motiontune.editing.transfer import transfer
from motiontune.evaluation.gates.verdict import Gates
from motiontune.evaluation.gates.world import world_gates
from motiontune.simulator.clips import Pair, draw_pair
from motiontune.simulator.measures import read_block
from motiontune.simulator.motions import STRAIGHT
from motiontune.training.runs.folder import open_run

DEVELOPMENT, TEST = 3001, 3002
"""Recipes are chosen on the first seed's pairs, and published on the second's."""
_TOGETHER = 16


class Bench:
    def __init__(self, seed: int, count: int, motions: Sequence[str]) -> None:
        self.pipeline = Pipeline(open_pretrained("builtin"), torch.device("cpu"))
        self.pairs = [draw_pair(seed, index, motions) for index in range(count)]
        # The same source and instruction, with another performance of that motion.
        others = (draw_pair(seed, count + n, [p.target.motion]) for n, p in enumerate(self.pairs))
        self.seconds = [
            Pair(pair.source, other.demo, replace(pair.target, shot=other.demo.shot))
            for pair, other in zip(self.pairs, others, strict=True)
        ]
        defaults, editing = self.pipeline.pretrained.defaults, self.pipeline.pretrained.editing
        texts = [defaults.negative_prompt, *(pair.instruction for pair in self.pairs)]
        self.negative, *self.instructions = self.pipeline.encode_texts(texts)
        self.for_edits = defaults.with_guidance(editing.guidance)
        self.for_demonstrations = defaults.with_guidance(editing.demonstration_guidance)

    def generate_demonstrations(self, attempt: int) -> list[np.ndarray]:
        prompts = [rewrite(pair.source.frames, pair.instruction, None) for pair in self.pairs]
        texts, seeds = list(self.pipeline.encode_texts(prompts)), self._seeds(attempt)
        return self.pipeline.generate(texts, self.negative, seeds, self.for_demonstrations)

    def edit(
        self, editor: Editor | None, demonstrations: Sequence[np.ndarray], attempt: int = 0
    ) -> list[np.ndarray]:
        edits, reader = [], editor and editor.open_reader()
        vae, patch = self.pipeline.load_vae(), self.pipeline.pretrained.geometry.patch
        for start in range(0, len(self.pairs), _TOGETHER):
            part = slice(start, start + _TOGETHER)
            sources = np.stack([pair.source.frames for pair in self.pairs[part]])
            texts, shown = self.instructions[part], np.stack(demonstrations[part])
            conditions = Conditions(texts, self.negative, sources=[encode(vae, sources)])
            if editor is not None:
                contexts = torch.stack([source_context(vae, source, patch) for source in sources])
                conditions = editor.steer(conditions, contexts, reader(shown))
            seeds = self._seeds(attempt)[part]
            edits += list(transfer(self.pipeline, conditions, seeds, self.for_edits))
        return edits

    def _seeds(self, attempt: int) -> range:
        return range(attempt * len(self.pairs), (attempt + 1) * len(self.pairs))


def by_target(edit: np.ndarray, pair: Pair) -> Gates:
    return world_gates(edit, pair.source.frames, reference=pair.target.frames)


def by_instruction(edit: np.ndarray, pair: Pair) -> Gates:
    return world_gates(edit, pair.source.frames, motion=pair.target.motion)


def best_by_demonstration(edits: Sequence[np.ndarray], pair: Pair) -> np.ndarray:
    source, shown = pair.source.frames, pair.demo.frames
    return max(edits, key=lambda edit: world_gates(edit, source, reference=shown).merit)


def tally(judged: Iterable[Gates]) -> dict[str, object]:
    verdicts = list(judged)
    missed = Counter(name for gates in verdicts for name in (*gates.failed, *gates.unjudged))
    return {"passed": sum(gates.passed for gates in verdicts), "not_passed_by_gate": missed}


def nearest_their_own(edits: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> bool:
    """Whether each edit's block is nearer its own target's than the other's."""
    ours, true = (np.array([read_block(v).path for v in each]) for each in (edits, targets))
    apart = np.linalg.norm(ours[:, None] - true, axis=-1).mean(-1)
    return bool(apart[0, 0] < apart[0, 1] and apart[1, 1] < apart[1, 0])


def main(
    editors: list[str],
    /,
    seed: int = TEST,
    count: int = 128,
    motions: tuple[str, ...] = STRAIGHT,
    generated: bool = True,
    contrast: bool = False,
    tries: int = 1,
) -> None:
    """Print a line of counts for each editor.

    Args:
        editors: Runs of train-editor, "shipped" or "frozen".
        seed: Of the pairs.
        count: How many pairs.
        motions: What the targets do, in turn.
        generated: Also edit from self-generated demonstrations, judged against the instruction.
        contrast: Also count the pairs where two demonstrations each give their own target.
        tries: Also count the best of this many, chosen as `edit` chooses: without the target.
    """
    bench = Bench(seed, count, motions)
    pairs, pretrained = bench.pairs, bench.pipeline.pretrained
    own = [bench.generate_demonstrations(attempt) for attempt in range(tries * generated)]
    for name in editors:
        editor = None
        if name != "frozen":
            weights = (
                shipped_editor(pretrained)
                if name == "shipped"
                else open_run(name, "editor").weights
            )
            editor = Editor.read(weights, pretrained)
        given = [bench.edit(editor, [p.demo.frames for p in pairs], n) for n in range(tries)]
        edits = given[0]
        line = {"editor": name, "pairs": count, "given": tally(map(by_target, edits, pairs))}
        if tries > 1:
            kept = map(best_by_demonstration, zip(*given, strict=True), pairs)
            line["given_best"] = tally(map(by_target, kept, pairs))
        judged = [
            list(map(by_instruction, bench.edit(editor, shown, n), pairs))
            for n, shown in enumerate(own)
        ]
        if generated:
            line["generated"] = tally(judged[0])
        if generated and tries > 1:
            best = (max(each, key=lambda gates: gates.merit) for each in zip(*judged, strict=True))
            line["generated_best"] = tally(best)
        if contrast:
            again = bench.edit(editor, [pair.demo.frames for pair in bench.seconds])
            line["nearest_their_own_target"] = sum(
                nearest_their_own((a, b), (first.target.frames, second.target.frames))
                for a, b, first, second in zip(edits, again, pairs, bench.seconds, strict=True)
            )
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
