"""The names that trainers give to a LoRA's tensors."""

import re
from typing import NamedTuple

LAYERS = {
    **{f"self_attn.{x}": f"attn1.to_{x}" for x in "qkv"},
    "self_attn.o": "attn1.to_out.0",
    **{f"cross_attn.{x}": f"attn2.to_{x}" for x in "qkv"},
    "cross_attn.o": "attn2.to_out.0",
    "ffn.0": "ffn.net.0.proj",
    "ffn.2": "ffn.net.2",
}
"""A block's linear layers, from Wan's own name to diffusers' name."""

_COMPILED = re.compile(r"_orig_mod[._]")  # torch.compile adds this wherever it wraps a module
_KEY = re.compile(
    r"(?:(?:base_model|model|pipe|diffusion_model|transformer(?:_[12])?|dit2?)\.)*"
    r"(?:lora_(?:unet|transformer)_+)?"
    r"blocks[._](?P<block>\d{1,4})[._](?P<layer>[\w.]+?)\."
    r"(?:lora[._])?(?P<part>alpha|(?<=lora[._])(?:A|B|down|up))(?:\.default)?(?:\.weight)?"
)
_SPELLINGS = {
    spelling.replace(".", "_"): name for name, other in LAYERS.items() for spelling in (name, other)
}
_PARTS = {"A": "down", "B": "up"}
# A run writes high and low, ai-toolkit transformer_1 and transformer_2, and DiffSynth dit2.
_EXPERTS = (r"^high\.|\btransformer_1\.", r"^low\.|\b(transformer_2|dit2)\.")


class LoraKey(NamedTuple):
    block: int
    layer: str
    """A key of `LAYERS`."""
    part: str
    """One of "down", "up" and "alpha"."""


def parse_key(name: str) -> LoraKey | None:
    """None for a tensor that is no part of a plain LoRA on a block's linear layer."""
    match = _KEY.fullmatch(_COMPILED.sub("", name))
    layer = match and _SPELLINGS.get(match["layer"].replace(".", "_"))
    if not match or not layer:
        return None
    return LoraKey(int(match["block"]), layer, _PARTS.get(match["part"], match["part"]))


def expert_of_key(name: str) -> int | None:
    """0 if a tensor's name says that it is the high-noise expert's, and 1 for the other's."""
    return next((index for index, mark in enumerate(_EXPERTS) if re.search(mark, name)), None)
