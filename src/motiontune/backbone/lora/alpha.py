"""The α that a LoRA's trainer recorded outside its tensors. A layer's B A x is scaled by α / rank.

diffusers and SimpleTuner put PEFT's settings in the header as `lora_adapter_metadata`, and
finetrainers as `lora_config`. PEFT and diffusion-pipe write them to adapter_config.json.

kohya's `ss_network_alpha` is never applied. Its files hold α as tensors, and musubi-tuner's
converter folds those into the weights while it keeps the header.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, PositiveInt

from motiontune.backbone.lora.header import LoraHeader
from motiontune.backbone.lora.keys import LAYERS, LoraKey, parse_key
from motiontune.errors import InputError
from motiontune.files.storage import read_json

DIFFUSERS_ENTRY = "lora_adapter_metadata"
PEFT_WEIGHTS = "adapter_model.safetensors"
_PEFT_CONFIG = "adapter_config.json"
_CHANGES_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")

_Value = TypeVar("_Value")


class Scaling(BaseModel):
    """The part of PEFT's `LoraConfig` that decides a layer's scale."""

    alpha: FiniteFloat | None = Field(
        default=None, validation_alias=AliasChoices("lora_alpha", "alpha")
    )
    rank: PositiveInt | None = Field(
        default=None, validation_alias=AliasChoices("r", "lora_rank", "rank")
    )
    alpha_pattern: dict[re.Pattern[str], FiniteFloat] | None = None
    rank_pattern: dict[re.Pattern[str], PositiveInt] | None = None
    use_rslora: bool | None = None
    init_lora_weights: bool | str | None = None

    def fits(self, key: LoraKey, rank: int) -> bool:
        return _of_layer(self.rank_pattern, key, self.rank) in (None, rank)

    def scale(self, key: LoraKey, rank: int) -> float:
        rank = _of_layer(self.rank_pattern, key, self.rank) or rank
        alpha = _of_layer(self.alpha_pattern, key, self.alpha)
        if alpha is None:
            alpha = rank
        return float(alpha / (rank**0.5 if self.use_rslora else rank))


def stated_scales(header: LoraHeader) -> dict[tuple[int, str], float]:
    """By block and layer, each scale that is not 1. A layer with an α tensor has none here."""
    keys = {key: shape for name, shape in header.shapes.items() if (key := parse_key(name))}
    ranks = {
        key: shape[0]
        for key, shape in keys.items()
        if key.part == "down" and shape and shape[0] and key._replace(part="alpha") not in keys
    }
    scaling = _find_scaling(header, ranks) if ranks else Scaling()
    if str(scaling.init_lora_weights).lower().startswith(_CHANGES_THE_BASE):
        raise InputError(
            f"{header.path} was trained on a base model that {scaling.init_lora_weights} had "
            "changed. Convert it to a plain LoRA with PEFT."
        )
    scales = {}
    for key, rank in ranks.items():
        if (scale := scaling.scale(key, rank)) == 1:
            continue
        if not scaling.fits(key, rank):
            raise InputError(
                f"{header.path} has rank {rank}, and its alpha was recorded for another rank, so "
                "its strength is unknown. Use the file as its trainer wrote it."
            )
        scales[key.block, key.layer] = scale
    return scales


def _find_scaling(header: LoraHeader, ranks: Mapping[LoraKey, int]) -> Scaling:
    path, metadata = header.path, header.metadata
    for entry in (DIFFUSERS_ENTRY, "lora_config"):
        if entry in metadata:
            is_low = any(name.startswith("transformer_2.") for name in header.shapes)
            return _parse(metadata[entry], path, "transformer_2." if is_low else "transformer.")
    if header.is_ours or "ss_network_alpha" in metadata:
        return Scaling()
    if metadata.keys() & {"alpha", "lora_alpha"}:
        return _parse(json.dumps(metadata), path)

    config = path.with_name(_PEFT_CONFIG)
    renamed = path.name != PEFT_WEIGHTS
    if not config.is_file() or (renamed and path.with_name(PEFT_WEIGHTS).exists()):
        return Scaling()
    scaling = _parse(json.dumps(read_json(config)), config)
    if renamed and not all(scaling.fits(key, rank) for key, rank in ranks.items()):
        return Scaling()  # The settings are those of some other LoRA.
    return scaling


def _parse(text: str, source: Path, prefix: str = "") -> Scaling:
    """diffusers puts the `prefix` of a pipeline's part before the name of each setting."""
    try:
        settings = json.loads(text).items()
        return Scaling.model_validate({k.removeprefix(prefix): v for k, v in settings})
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"The LoRA settings in {source} are damaged. Get a whole copy.") from error


def _of_layer(
    patterns: Mapping[re.Pattern[str], _Value] | None, key: LoraKey, default: _Value | None
) -> _Value | None:
    """As in PEFT, the first pattern that matches the end of the layer's name decides."""
    names = [f"blocks.{key.block}.{name}".split(".") for name in (key.layer, LAYERS[key.layer])]
    endings = [".".join(parts[start:]) for parts in names for start in range(len(parts))]
    matching = (
        v for pattern, v in (patterns or {}).items() if any(map(pattern.fullmatch, endings))
    )
    return next(matching, default)
