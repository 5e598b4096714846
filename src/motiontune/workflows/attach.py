"""A whole run, feedback included, on a stock diffusers pipeline."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from motiontune.backbone.checkpoint import Dimensions
from motiontune.errors import InputError
from motiontune.tracks.adapter import read_adapter
from motiontune.training.run import open_run

ADAPTER_NAME = "motiontune"


def attach(pipeline: Any, run: str | Path) -> ExitStack:
    """Make a `WanPipeline` or a `WanImageToVideoPipeline` generate as `generate --run` does.

    The LoRA becomes the pipeline's adapter "motiontune", and any feedback a hook on the tapped
    block. Both stay until the result is closed, or the `with` block that holds it ends. Other
    adapters stay active.

    Args:
        pipeline: A diffusers pipeline of the model that the run was trained on.
        run: A run, or one of its checkpoints.
    """
    transformer = pipeline.transformer
    if ADAPTER_NAME in getattr(transformer, "peft_config", {}):
        raise InputError("This pipeline has a run attached. Close what `attach` returned first.")
    adapter = read_adapter(open_run(run).weights, Dimensions.of(transformer.config))

    attachment = ExitStack()
    weights = {name: factor.detach() for name, factor in adapter.lora.parameters.items()}
    others = pipeline.get_active_adapters()
    pipeline.load_lora_weights(weights, adapter_name=ADAPTER_NAME)
    transformer.set_adapter([*others, ADAPTER_NAME])  # loading would switch the others off
    attachment.callback(pipeline.delete_adapters, ADAPTER_NAME)
    if (feedback := adapter.feedback) is not None:
        feedback.requires_grad_(False)

        def add_feedback(block: object, inputs: object, h: Any) -> Any:
            return h + feedback.to(h.device)(h)  # offloading can move the block at any time

        hook = transformer.blocks[adapter.after - 1].register_forward_hook(add_feedback)
        attachment.callback(hook.remove)
    return attachment
