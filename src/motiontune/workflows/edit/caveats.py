"""Warnings, given before an edit, of what the built-in model is known to get wrong."""

from collections.abc import Iterator

from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.evaluation.gates.sighting import Sighting
from motiontune.evaluation.gates.world import in_world
from motiontune.simulator.instructions import named_motion
from motiontune.simulator.motions import HELD_OUT, MOTIONS, STRAIGHT
from motiontune.video.display import Pixels

OFF_WORLD = "The {} is not a video of the built-in model's world, so expect a blur."


def demonstration_caveats(source: Pixels, instruction: str, demo: Pixels) -> Iterator[str]:
    if not in_world(BUILTIN, demo):
        yield OFF_WORLD.format("demonstration")
    elif shown := Sighting.of(demo).block.motion:
        if named_motion(instruction) not in (None, shown):
            does = MOTIONS[shown].words.format(s="s")
            yield f"The edit follows the demonstration, not the instruction: the block {does}."
        yield from _lost_puck(source, shown)


def instruction_caveats(source: Pixels, instruction: str) -> Iterator[str]:
    motion = named_motion(instruction)
    if motion is None:
        yield (
            "The instruction names no motion that the built-in model knows, such as "
            '"slide up-left", "go left, then up", "curve down" or "stay still". Say one of that '
            "kind, or give --demo."
        )
    elif motion in HELD_OUT:
        does = MOTIONS[motion].words.format(s="s")
        yield (
            f"The built-in model was never trained on a block that {does}, so its demonstration "
            "may be wrong. If it is, give --demo."
        )
    else:
        yield from _lost_puck(source, motion)


def _lost_puck(source: Pixels, motion: str) -> Iterator[str]:
    if motion not in STRAIGHT and Sighting.of(source).puck_count:
        yield "The built-in model knows only straight pushes, so this edit will lose the puck."
