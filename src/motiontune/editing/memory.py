"""The memory that training an editor takes outside the transformer."""

import math
from dataclasses import replace

from motiontune.backbone.pipeline import clips_per_pass
from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.windows import Window
from motiontune.devices import working_dtype
from motiontune.files.storage import read_json
from motiontune.perception.readers import BehaviourReader
from motiontune.training.memory.cost import StepCost

_DECODER_VALUES = {True: (345, 9), False: (0, 228)}
"""What a gradient through the VAE's decoder holds, with and without gradient checkpointing.

It is a fixed number of values, and a number for each latent frame, per pixel of a frame and per
channel of the decoder's last layer. `recipes/editing/decoder_memory.py` counts them.
"""


def fills_a_device(tokens: int) -> bool:
    """Whether a pair of this many tokens is too large to batch."""
    return clips_per_pass(tokens) < 2


def with_decoder_and_reader(
    cost: StepCost, pretrained: Pretrained, largest: Window, reader: BehaviourReader
) -> StepCost:
    """Behaviour supervision takes its gradient through the reader and the decoded video."""
    vae = read_json(pretrained.folder / "vae/config.json")
    channels = vae.get("decoder_base_dim") or vae.get("base_dim", 96)
    pixels = math.prod(largest.size) // (vae.get("patch_size") or 1) ** 2
    layer_bytes = pixels * channels * working_dtype(cost.device).itemsize
    fixed, per_frame = _DECODER_VALUES[fills_a_device(cost.tokens)]
    tokens_per_frame = 2 * pretrained.geometry.tokens(1, largest.size)
    return replace(
        cost,
        other_clip_bytes=fixed * layer_bytes + reader.gradient_bytes,
        other_token_bytes=per_frame * layer_bytes // tokens_per_frame,
    )
