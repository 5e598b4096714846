"""Reading LoRA files in the key names of diffusers, ComfyUI, kohya and DiffSynth.

Every tensor is matched to a layer, or the file is refused: a LoRA never loads and does nothing.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.nn import Parameter

from motiontune.backbone.checkpoint import Dimensions
from motiontune.backbone.lora import LAYERS, Factors, Layer, Lora
from motiontune.errors import InputError

_KEY = re.compile(
    r"(?:(?:model\.|pipe\.)?(?:diffusion_model|transformer|dit)\.|lora_unet_+)?"
    r"blocks[._](?P<block>\d{1,4})[._](?P<layer>[\w.]+?)\."
    r"(?P<part>alpha|lora[._](?:A|B|down|up)(?=(?:\.default)?\.weight))(?:\.default)?(?:\.weight)?"
)
_SPELLINGS = {
    spelling.replace(".", "_"): name for name, other in LAYERS.items() for spelling in (name, other)
}
_PARTS = {"A": "down", "B": "up"}


def parse_lora(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str], dimensions: Dimensions, path: Path
) -> Lora:
    """The LoRA that these tensors, read from `path`, put on a transformer of these `dimensions`."""
    found: dict[Layer, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        match = _KEY.fullmatch(key)
        name = match and _SPELLINGS.get(match["layer"].replace(".", "_"))
        if not match or not name:
            raise InputError(
                f"{path} holds {key}, which is not a LoRA factor of a Wan block. Use a plain LoRA "
                "on attention and feed-forward layers, in diffusers', ComfyUI's or kohya's keys."
            )
        part = re.split("[._]", match["part"])[-1]
        found[Layer(int(match["block"]), name)][_PARTS.get(part, part)] = tensor.float()
    if not found:
        raise InputError(f"{path} holds no LoRA weights. Give a LoRA file or a run.")

    factors = {}
    for layer, parts in sorted(found.items()):
        _require_fit(layer, parts, dimensions, path)
        rank = len(parts["down"])
        stated = parts.get("alpha")
        scale = (
            _stated_scale(metadata, layer, rank, path) if stated is None else stated.item() / rank
        )
        factors[layer] = Factors(Parameter(parts["down"]), Parameter(parts["up"] * scale))
    return Lora(factors)


def _require_fit(
    layer: Layer, parts: dict[str, Tensor], dimensions: Dimensions, path: Path
) -> None:
    down, up, alpha = parts.get("down"), parts.get("up"), parts.get("alpha")
    if (
        down is None
        or up is None
        or (down.ndim, up.ndim) != (2, 2)
        or not 0 < len(down) == up.shape[1]
        or (alpha is not None and alpha.numel() != 1)
    ):
        raise InputError(f"{path} has no matching pair of factors for {layer}. Get a whole copy.")
    if layer.block >= dimensions.blocks or (len(up), down.shape[1]) != layer.shape(dimensions):
        raise InputError(
            f"{path} was made for another model: its {layer} is {len(up)}×{down.shape[1]}, while "
            f"this one has {dimensions.blocks} blocks of width {dimensions.width}. "
            "Name its model with --model."
        )


def _stated_scale(metadata: Mapping[str, str], layer: Layer, rank: int, path: Path) -> float:
    """α / rank from the PEFT settings that diffusers keeps in a file's header, or else 1."""
    try:
        stored = json.loads(metadata.get("lora_adapter_metadata", "{}"))
        config = {key.removeprefix("transformer."): value for key, value in stored.items()}
        module = f"blocks.{layer.block}.{LAYERS[layer.name]}"
        special = [
            alpha
            for pattern, alpha in (config.get("alpha_pattern") or {}).items()
            if re.fullmatch(rf"(.*\.)?({pattern})", module)
        ]
        alpha = special[0] if special else config.get("lora_alpha", rank)
        return float(alpha / (rank**0.5 if config.get("use_rslora") else rank))
    except (ValueError, TypeError, AttributeError, re.error) as error:
        raise InputError(f"The LoRA settings in {path} are damaged. Get a whole copy.") from error
