"""The one rule for which gates judge an edit: those of the world, or those of real video."""

from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.evaluation.gates.world import is_world
from motiontune.video.display import Pixels


def in_world(model: str, frames: Pixels) -> bool:
    """Whether the model of this name is the built-in one, and the clip is of its world.

    The pixels alone cannot tell: a real red box on a grey table looks like the world's block.
    """
    return model == BUILTIN and is_world(frames)
