"""A whole run, feedback included, or any LoRA on a stock diffusers pipeline."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from motiontune.backbone.wan.experts import PARTS
from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.errors import InputError
from motiontune.finetune.adapters import TapResidual, read_adapters
from motiontune.tracks.modules import TAP_MODULES
from motiontune.training.runs.folder import find_weights

ADAPTER_NAME = "motiontune"


def attach(pipeline: Any, run: str | Path) -> ExitStack:
    """Make a `WanPipeline` or a `WanImageToVideoPipeline` generate as `generate --run` does.

    The LoRA becomes the pipeline's adapter "motiontune", and any feedback a hook on the tapped
    block. Both stay until the result is closed, or the `with` block that holds it ends. Other
    adapters stay active.

    Args:
        pipeline: A diffusers pipeline of the model that the run was trained on.
        run: A run, one of its checkpoints, or a LoRA file. HIGH+LOW names two experts' files.
    """
    models = [model for part in PARTS if (model := getattr(pipeline, part, None)) is not None]
    if any(ADAPTER_NAME in getattr(model, "peft_config", {}) for model in models):
        raise InputError("This pipeline has a run attached. Close what `attach` returned first.")
    dimensions = Dimensions.of(models[0].config)
    adapters = read_adapters(find_weights(run)[0], dimensions, len(models), TAP_MODULES)

    attachment = ExitStack()
    for model, adapter in zip(models, adapters.each, strict=True):
        if not adapter.lora.factors:
            continue
        weights = {name: factor.detach() for name, factor in adapter.lora.parameters.items()}
        others = _active_adapters(model)
        second = model is not pipeline.transformer
        pipeline.load_lora_weights(weights, ADAPTER_NAME, load_into_transformer_2=second)
        model.set_adapter([*others, ADAPTER_NAME])  # loading would switch the others off
        attachment.callback(model.delete_adapters, ADAPTER_NAME)
        if (feedback := adapter.addition) is not None:
            add = partial(_add_feedback, feedback.requires_grad_(False))
            attachment.enter_context(model.blocks[adapter.after - 1].register_forward_hook(add))
    return attachment


def _active_adapters(model: Any) -> list[str]:
    """Each expert has its own, while the pipeline tells only those of the last."""
    layers = (layer for layer in model.modules() if hasattr(layer, "lora_A"))
    return next((list(layer.active_adapters) for layer in layers), [])


def _add_feedback(feedback: TapResidual, block: object, inputs: object, h: Any) -> Any:
    return h + feedback.to(h.device)(h)  # offloading can move the block at any time
