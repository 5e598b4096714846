"""The captions on which the preset `motion` holds a LoRA to the frozen model."""

from collections.abc import Sequence
from pathlib import Path

from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained
from motiontune.data.clips import Clip
from motiontune.errors import InputError
from motiontune.evaluation.prompts import read_suite
from motiontune.evaluation.side_effects.other_prompts import other_prompts
from motiontune.simulator.clips import prompts
from motiontune.simulator.motions import TRAINED

BUILTIN_PRESERVED = TRAINED[::2]
"""No list can name all that a real model knows, so the built-in model's names half of it."""
_GENERAL = Path(__file__).with_name("preserving.txt")
_LEFT_OUT = 3
"""At least this many general captions are left out: those most like the clips' own."""


def preserving_captions(
    source: str | None, pretrained: Pretrained, clips: Sequence[Clip]
) -> list[str]:
    """Those in the user's file, or else the model's own. None asks for what the clips teach."""
    taught = [clip.caption for clip in clips]
    if source is None:
        general = _general_captions(pretrained)
        return other_prompts(general, taught, len(general) - _LEFT_OUT)
    own = set(map(str.casefold, taught))
    captions = [caption for caption in read_preserved(source) if caption.casefold() not in own]
    if not captions:
        raise InputError(
            f"{source} holds only the clips' own captions. For --preserve, list other prompts, "
            "which the LoRA must leave unchanged."
        )
    return captions


def read_preserved(source: str) -> list[str]:
    try:
        return [prompt.text for prompt in read_suite(source)]
    except InputError as error:
        raise InputError(f"Cannot use the captions of --preserve. {error}") from error


def _general_captions(pretrained: Pretrained) -> list[str]:
    if pretrained.name == BUILTIN:
        return [caption for motion in BUILTIN_PRESERVED for caption in prompts(motion)]
    return [prompt.text for prompt in read_suite(_GENERAL)]
