"""What surrounds each call of a command's function, so that any program can make it safely."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from typing import ParamSpec, TypeVar

from motiontune.files.cache import Cache
from motiontune.progress import forget_what_was_said
from motiontune.settings import refuse_huge_numbers

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TURN = threading.RLock()


def isolated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function`, as a job that neither heeds nor changes the state of the calling program.

    Calls from several threads take turns. While diffusers and transformers load weights, they
    replace parts of torch and of themselves for the whole process: the default dtype,
    `Module.register_parameter` and `tie_weights`. Two loads that overlap leave those replaced for
    good. A lock around loading alone would not do, since a job that builds a layer or a tensor
    meanwhile gets the wrong one.
    """

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        refuse_huge_numbers(kwargs)
        with _TURN, Cache().evictor.job():
            forget_what_was_said()
            # A program that has not imported torch has no settings in it, and need not wait for it.
            with _torch_defaults() if "torch" in sys.modules else nullcontext():
                return function(*args, **kwargs)

    return call


@contextmanager
def _torch_defaults() -> Iterator[None]:
    """Run in torch's default modes. Afterwards the caller has its own modes and random state."""
    import torch

    accelerator = torch.accelerator.current_accelerator()
    with ExitStack() as stack:
        # Each new layer draws its first weights from the CPU's generator, even if a file then
        # replaces them. Nothing draws from an accelerator's.
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in ("cpu", accelerator.type) if accelerator else ("cpu",):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield
