"""What an editor's anchors hold, on new clips of the world: the action, and not the appearance."""

import json

import numpy as np
import torch
import tyro
from torch import Tensor
from torch.nn import functional as F

from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.editing.editor import Editor
from motiontune.editing.models import shipped_editor
from motiontune.perception.behaviour import disordered
from motiontune.randomness import rng
from motiontune.simulator.clips import draw_pair
from motiontune.training.runs.folder import open_run

SEED = 3003
_FOLDS = 4


def probe(anchors: Tensor, labels: list[str]) -> float:
    """The cross-validated accuracy of logistic regression. A pair's clips share a fold."""
    wanted = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    inputs = (anchors - anchors.mean(0)) / anchors.std(0)
    folds = torch.arange(len(inputs)) // 16 % _FOLDS
    right = 0
    for fold in range(_FOLDS):
        taught, layer = folds != fold, torch.nn.Linear(inputs.shape[1], len(set(labels)))
        optimiser = torch.optim.AdamW(layer.parameters(), 0.03, weight_decay=0.1)
        for _ in range(300):
            F.cross_entropy(layer(inputs[taught]), wanted[taught]).backward()
            optimiser.step()
            optimiser.zero_grad()
        right += int((layer(inputs).argmax(1) == wanted)[~taught].sum())
    return round(right / len(inputs), 3)


def main(editor: str = "shipped", /, pairs: int = 128) -> None:
    """Print the probes' accuracies, and how often a control is further than another appearance."""
    torch.manual_seed(SEED)
    pretrained = open_pretrained("builtin")
    path = shipped_editor(pretrained) if editor == "shipped" else open_run(editor, "editor").weights
    model = Editor.read(path, pretrained)
    reader = model.open_reader()

    @torch.no_grad()
    def anchors(*videos: np.ndarray) -> Tensor:
        return model.anchors(reader(np.stack(videos)) @ model.axes).flatten(1)

    clips, found, further = [], [], []
    for index in range(pairs):
        pair = draw_pair(SEED, index)
        controls = disordered(pair.demo.frames, rng(SEED, "controls", index))
        read = anchors(
            pair.demo.frames, pair.target.frames, controls["reversed"], controls["shuffled"]
        )
        apart = (read[1:] - read[0]).norm(dim=1)
        clips, found = [*clips, pair.demo, pair.target], [*found, *read[:2]]
        further.append(apart[1:] > apart[0])
    labels = {
        "action (chance 0.125)": [clip.motion for clip in clips],
        "colour (chance 0.167)": [clip.appearance.colour for clip in clips],
        "floor (chance 0.333)": [clip.appearance.floor for clip in clips],
    }
    result = {name: probe(torch.stack(found), each) for name, each in labels.items()}
    reversed_, shuffled = torch.stack(further).sum(0).tolist()
    print(json.dumps({**result, "pairs": pairs, "reversed": reversed_, "shuffled": shuffled}))


if __name__ == "__main__":
    tyro.cli(main)
