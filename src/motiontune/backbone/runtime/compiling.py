"""Compiling a block's stages, for the jobs that are long enough to repay it.

Compiling changes the rounding, so only a job's size decides it: one command gives one result.
"""

import os
import shutil
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from motiontune.backbone.wan.pretrained import Dimensions
from motiontune.progress import is_news, say

Stage = TypeVar("Stage", bound=Callable[..., Any])

_LEAST_WORK = 2e11
"""The tokens × blocks × width at which compiling should save about as much time as it takes.

This is an estimate: fused kernels save 130 bytes of memory traffic for each unit, which here comes
to 10 s on an H100. In training, both the saving and the cost are about four times as large.
"""
_MOST_VARIANTS = 32
"""How often one stage may be recompiled before it runs eagerly. A new size needs no recompiling."""
_COMPILED = ContextVar("compiled", default=False)
_SHOWN_CHARACTERS = 120
_failed: set[Callable[..., Any]] = set()
"""The stages that could not be compiled in this process."""


def worth_compiling(dimensions: Dimensions, device: torch.device, tokens: float) -> bool:
    """Whether to compile a job that sends so many tokens through the model, in all its passes."""
    work = tokens * dimensions.blocks * dimensions.width
    return device.type == "cuda" and work >= _LEAST_WORK and _has_compilers()


@contextmanager
def compiled(on: bool) -> Iterator[None]:
    """If `on`, stages run compiled within this context, which must hold the backward passes too.

    Otherwise the outer context applies, so previews inside a compiled training run are compiled.
    """
    with ExitStack() as stack:
        if on:
            from torch._dynamo import config as tracer
            from torch._functorch import config as autograd

            stack.callback(_COMPILED.reset, _COMPILED.set(True))
            stack.enter_context(tracer.patch(recompile_limit=_MOST_VARIANTS, specialize_float=True))
            # Gradient surgery takes two backward passes, so saved tensors must survive the first.
            stack.enter_context(autograd.patch(donated_buffer=False))
        yield


def stage(function: Stage) -> Stage:
    """Decorate a function of `(block, states, ...)`, so that it is compiled within `compiled`."""

    @wraps(function)
    def run(block: Any, states: Tensor, *args: Any) -> Any:
        if torch.compiler.is_compiling() or not _COMPILED.get():
            return function(block, states, *args)
        # The first block's states need no gradient, which would cost seconds of recompiling.
        if not (states.requires_grad and torch.is_grad_enabled()):
            states = states.detach().requires_grad_(torch.is_grad_enabled())
        return _compiled_or_eager(function, block, states, *args)

    return cast(Stage, run)


def _compiled_or_eager(function: Callable[..., Any], *args: Any) -> Any:
    """A compiler can be installed and still fail, as it does without Python's header files.

    Only the stage that failed turns eager, since a block must be recomputed the way that it ran.
    """
    from torch._dynamo.exc import BackendCompilerFailed

    if function not in _failed:
        try:
            return _compile(function)(*args)
        except BackendCompilerFailed as error:
            _failed.add(function)
            if is_news("compiling failed"):
                cause = textwrap.shorten(str(error.inner_exception), _SHOWN_CHARACTERS)
                say(
                    f"Compiling failed, so the job goes on uncompiled and more slowly ({cause}). "
                    "It needs a C compiler and Python.h, which Debian and Ubuntu have in the "
                    "packages build-essential and python3-dev."
                )
    return function(*args)


@cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=True)


@cache
def _has_compilers() -> bool:
    """Windows has no Triton, and PyTorch's runtime images lack the C compiler that it calls."""
    from torch.utils._triton import has_triton

    return has_triton() and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
