"""Whether an edit is judged by the simulated world's gates, or by those for real video."""

from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.evaluation.gates.world import is_world
from motiontune.video.display import Pixels


def in_world(model: str, frames: Pixels) -> bool:
    """Whether `model` is the built-in one, and the clip shows the simulated world.

    The pixels alone cannot tell: a real red box on a grey table looks like the world's block.
    """
    return model == BUILTIN and is_world(frames)
