"""The rules that make an example quick. A value is checked as it is written, and then lowered."""

import functools
import inspect

import motiontune
from motiontune.evaluation.prompts import read_suite
from motiontune.geometry import parse_size
from motiontune.settings import Settings

MOST = {
    **dict.fromkeys(["steps", "warm_steps", "warmup_steps", "anchor_steps"], 2),
    **dict.fromkeys(["num_inference_steps", "batch_size", "heldout", "max_clips", "samples"], 2),
    **dict.fromkeys(["clips", "pairs"], 4),
    "previews": 1,
    "check_reader": False,  # a reader with random weights passes no check
}


def smaller(name, value, scratch):
    """Sides and lengths keep their remainder, so those that a model refuses are still refused."""
    match name, value:
        case _, int() if name in MOST:
            return min(value, MOST[name])
        case "height" | "width", int():
            return min(value, 64 + value % 32)
        case "frames" | "num_frames", int():
            return min(value, 16 + value % 4)
        case "size", str():
            return "x".join(str(smaller("width", side, scratch)) for side in parse_size(value))
        case "seeds", list():
            return value[:1]
        case "prompts", str():
            first = [prompt.text for prompt in read_suite(value)[:2]]
            (scratch / "prompts.txt").write_text("\n".join(first))
            return str(scratch / "prompts.txt")
    return value


def shrink(patch, scratch):
    """Apply `smaller` to all settings, from any flag, file or default, and to these functions."""
    from diffusers import WanPipeline

    def lowered(values):
        found = {name: smaller(name, value, scratch) for name, value in values.items()}
        return {name: value for name, value in found.items() if value is not values[name]}

    def shrunk(function):
        @functools.wraps(function)
        def call(*positional, **options):
            given = inspect.signature(function).bind(*positional, **options)
            given.apply_defaults()
            given.arguments |= lowered(given.arguments)
            return function(*given.args, **given.kwargs)

        return call

    def parse(kind, *arguments, as_written=Settings.parse.__func__):
        settings = as_written(kind, *arguments)
        return settings.model_copy(update=lowered(dict(settings)))

    patch.setattr(Settings, "parse", classmethod(parse))
    patch.setattr(WanPipeline, "__call__", shrunk(WanPipeline.__call__))
    for name in "world", "demo":
        patch.setitem(vars(motiontune), name, shrunk(getattr(motiontune, name)))
