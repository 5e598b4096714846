"""From a source and an instruction to the text-to-video prompt of a demonstration."""

from pathlib import Path

import torch

from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained
from motiontune.data.layouts.entries import clean_text
from motiontune.evaluation.gates.sighting import Sighting
from motiontune.perception.language import DEFAULT_MODEL, VisionLanguageModel
from motiontune.simulator.clips import caption
from motiontune.simulator.instructions import named_motion
from motiontune.simulator.motions import STRAIGHT
from motiontune.video.display import Pixels

_REQUEST = (
    "This video is to be edited as follows: {instruction}\n"
    "Write the caption of the edited video, in one or two sentences in the present tense. Name "
    "the same subjects, objects and setting, and describe the new action from start to finish. "
    "Do not mention the old action or the editing. Reply with the caption alone."
)


def choose_rewriter(
    name: str | Path | None, pretrained: Pretrained, device: torch.device
) -> VisionLanguageModel | None:
    """The model that writes a demonstration's prompt, or None if a template writes it."""
    if name is None and pretrained.name == BUILTIN:
        return None
    return VisionLanguageModel(name or DEFAULT_MODEL, device)


def rewrite(source: Pixels, instruction: str, model: VisionLanguageModel | None) -> str:
    """A prompt for the source's subjects doing the instructed action.

    Without a `model`, it is the simulator's caption for the source's colour and the named motion.
    If either is unknown, or the model's answer is empty, the prompt is the instruction itself.
    """
    if model is not None:
        answer = model.ask(_REQUEST.format(instruction=instruction), [source])
        return clean_text(answer).strip('"“” ') or instruction
    motion, seen = named_motion(instruction), Sighting.of(source)
    if motion is None or seen.block.colour is None:
        return instruction
    # In the simulator, a puck pushes only in a straight line.
    pushed = seen.puck_count and motion in STRAIGHT
    return caption(seen.block.colour, motion, ["pusher"] if pushed else [])
