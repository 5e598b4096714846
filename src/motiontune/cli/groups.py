"""How `--help` arranges the flags of the commands that have many."""

from collections.abc import Callable

from motiontune.cli.arguments import Argument, arguments_of

_COMMON = {
    "train": "out model steps rank lr trigger frames size preset dry_run",
    "train_editor": "out model steps rank lr frames size preset dry_run",
    "study": "out model presets seeds steps rank lr trigger frames size dry_run",
}
"""The flags that come first, by the name of the command's function."""

_GROUPS = {
    "Comparison": "prompts reference metric metrics warm_steps",
    "Clip": "max_frames max_size buckets camera heldout evaluated_clips equal_domains image_share",
    "Training": "config init seed early_stop preserve batch_size warmup_steps weight_decay average "
    "feed_forward",
    "Editor": "anchor_steps behaviour_lr gate reader check_reader rewriter",
    "Track": "tracker require_tracks tap track_weight visibility_weight max_gradient_ratio "
    "blockwise detach_head",
    "Memory": "device memory host_memory micro_batch_size checkpointed_blocks offloaded_blocks fp8",
    "Output": "previews dashboard json",
}


def grouped_arguments(function: Callable[..., object]) -> dict[str, list[Argument]]:
    """The arguments by title. The common ones have the title "", and unlisted ones "More"."""
    arguments = {argument.name: argument for argument in arguments_of(function)}
    if function.__name__ not in _COMMON:
        return {"": list(arguments.values())}
    positional = [name for name, argument in arguments.items() if argument.form == "positional"]
    listed = {"": " ".join([*positional, _COMMON[function.__name__]]), **_GROUPS}
    groups = {
        title: [arguments.pop(name) for name in names.split() if name in arguments]
        for title, names in listed.items()
    }
    groups["More"] = list(arguments.values())
    return {title: group for title, group in groups.items() if group}
