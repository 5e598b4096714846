"""Reading LoRA files as the trainers that wrote them do.

Every tensor is matched to a layer, or the file is refused: a LoRA never loads and does nothing.
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.nn import Parameter

from motiontune.backbone.lora.alpha import stated_scales
from motiontune.backbone.lora.header import LoraHeader
from motiontune.backbone.lora.keys import parse_key
from motiontune.backbone.lora.layers import Factors, Layer, Lora
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.errors import InputError


def parse_lora(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str], dimensions: Dimensions, path: Path
) -> Lora:
    """The LoRA that these tensors, read from `path`, put on a transformer of these `dimensions`."""
    found: dict[Layer, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if (key := parse_key(name)) is None:
            raise InputError(
                f"{path} holds {name}, which is not a LoRA factor of a Wan block. Use a plain LoRA "
                "on attention and feed-forward layers, in diffusers', ComfyUI's or kohya's keys."
            )
        layer = Layer(key.block, key.layer)
        if key.part in found[layer]:
            raise InputError(f"{path} holds two LoRAs for {layer}. Save each to its own file.")
        found[layer][key.part] = tensor.float()
    if not found:
        raise InputError(f"{path} holds no LoRA weights. Give a LoRA file or a run.")

    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    stated = stated_scales(LoraHeader(path, metadata, shapes))
    factors, scales = {}, set()
    for layer, parts in sorted(found.items()):
        _require_fit(layer, parts, dimensions, path)
        alpha = parts.get("alpha")
        scale = stated.get(layer, 1.0) if alpha is None else alpha.item() / len(parts["down"])
        scales.add(scale)
        factors[layer] = Factors(Parameter(parts["down"]), Parameter(parts["up"] * scale))
    if scales == {0}:
        raise InputError(f"{path} has an alpha of 0, so it would do nothing. Get a whole copy.")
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
