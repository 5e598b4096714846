"""Compiling a block's stages, on the devices and at the widths where that repays its time."""

import os
import shutil
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.overrides import has_torch_function

Stage = TypeVar("Stage", bound=Callable[..., Any])

_LEAST_WIDTH = 1024
"""A narrower model has finished its run before the compiler has."""
_MOST_VARIANTS = 32
"""Of one stage, past which new ones run eagerly. Sizes are symbolic, and make no variants."""


def compiled_if_it_pays(stage: Stage) -> Stage:
    """For a function of a block, then of states whose last axis is the model's width."""

    @wraps(stage)
    def run(block: Any, states: Tensor, *args: Any) -> Any:
        # The compiler cannot trace `unflatten` under a mode such as `InFloat32`.
        if torch.compiler.is_compiling() or has_torch_function((states,)) or not pays(states):
            return stage(block, states, *args)
        with torch._dynamo.config.patch(recompile_limit=_MOST_VARIANTS, specialize_float=True):
            # Surgery crosses a graph twice, so the first pass must not overwrite what it keeps.
            # This one outlasts the call, because backward passes read it too.
            torch._functorch.config.donated_buffer = False
            return _compiled(stage)(block, states, *args)

    return cast(Stage, run)


def pays(states: Tensor) -> bool:
    return states.is_cuda and states.shape[-1] >= _LEAST_WIDTH and _has_compilers()


@cache
def _compiled(stage: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(stage, dynamic=True)


@cache
def _has_compilers() -> bool:
    """Windows has no Triton, and PyTorch's runtime images lack the C compiler that it calls."""
    from torch.utils._triton import has_triton

    return has_triton() and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
