"""What was probably meant by a flag that is mistyped, or that is another trainer's."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import pairwise

from motiontune.cli.arguments import Argument

_ELSEWHERE = {
    "fp8": ("fp8_base",),
    "frames": ("num_frames", "target_frames", "video_length"),
    "image": ("image_path",),
    "init": ("network_weights", "lora_checkpoint"),
    "lr": ("learning_rate",),
    "model": ("dit", "task", "pretrained_model_name_or_path"),
    "offloaded_blocks": ("blocks_to_swap",),
    "out": ("output", "output_dir", "output_path", "save_path"),
    "rank": ("network_dim", "lora_rank"),
    "run": ("lora", "lora_weight"),
    "size": ("height", "width", "resolution", "video_size"),
    "steps": ("epochs", "num_epochs", "max_train_epochs", "max_train_steps", "infer_steps"),
    "strength": ("lora_multiplier",),
}
_OURS = {theirs: ours for ours, names in _ELSEWHERE.items() for theirs in names}


def flag_hints(typed: Sequence[str], arguments: Sequence[Argument]) -> Iterator[str]:
    """A line for each unknown flag in `typed` that has a counterpart among `arguments`."""
    flags = {each.name: each for each in arguments if each.spelling.startswith("--")}
    for word in (word.partition("=")[0] for word in typed if word.startswith("--")):
        name = word[2:].replace("-", "_").removeprefix("no_")
        meant = [_OURS[name]] if name in _OURS else get_close_matches(name, flags, 1, cutoff=0.75)
        if name not in flags and meant and (ours := flags.get(meant[0])):
            yield f"For {word}, try {ours.spelling}. {ours.meaning}"


def switch_hints(typed: Sequence[str], arguments: Sequence[Argument]) -> Iterator[str]:
    """A line for each switch in `typed` that was given a value, as in `--fp8 true`."""
    switches = {each.spelling for each in arguments if each.kind in (bool, bool | None)}
    for flag, value in pairwise(part for word in typed for part in word.split("=", 1)):
        if flag in switches and value.lower() in ("true", "false", "yes", "no", "1", "0"):
            yield f"{flag} takes no value. Give it alone, or leave it out."
