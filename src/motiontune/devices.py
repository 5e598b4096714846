"""Where the models run, in what precision, and with how much memory."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode

from motiontune.errors import InputError

USABLE_MEMORY = 0.9
"""The share of the free memory that a plan may fill."""
_NO_MAIN_MEMORY = "DefaultCPUAllocator|Cannot allocate memory"
_ROOT = Path("/")
_CGROUP_NAMES = {
    "": ("memory.max", ("anon", "shmem")),  # version 2
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else $MOTIONTUNE_DEVICE, or else the accelerator, or else the CPU."""
    name = name or os.environ.get("MOTIONTUNE_DEVICE")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if not name:
        return accelerator or torch.device("cpu")
    present = ["cpu"]
    if accelerator is not None:
        numbered = (f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))
        present += [accelerator.type, *numbered]
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def working_dtype(device: torch.device) -> torch.dtype:
    """The precision of frozen weights. Most CPUs have no fast bf16."""
    return torch.float32 if device.type == "cpu" else torch.bfloat16


def free_memory(device: torch.device) -> int:
    """Bytes that this process can still fill."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    if device.type == "mps":
        return total_memory(device) - torch.mps.current_allocated_memory()
    left = (limit - held for limit, held in _memory_limits())
    return min([psutil.virtual_memory().available, *left])


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[1]
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each memory limit that a container or Slurm sets, and the bytes in use under it.

    psutil sees only the machine. Cached files do not count, since Linux drops them at the limit.
    """
    listing = _ROOT / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_NAMES:
            continue
        file, held = _CGROUP_NAMES[controller]
        own = Path(group.lstrip("/"))
        for each in (own, *own.parents):
            folder = _ROOT / "sys/fs/cgroup" / controller / each
            with suppress(OSError):  # A container sees only some of the groups above it.
                if (limit := (folder / file).read_text().strip()) != "max":
                    stats = map(str.split, (folder / "memory.stat").read_text().splitlines())
                    yield int(limit), sum(int(size) for name, size in stats if name in held)


def footprint(device: torch.device, weights: int, working: int) -> int:
    """The memory that a process needs, given the bytes of its weights and of its activations.

    It adds what the libraries and the allocator take. The CPU's figures are measured.
    """
    if device.type == "cpu":  # short-lived tensors leave holes in the heap
        return 768 * 2**20 + weights + int(1.2 * working)
    return 2**30 + weights + working


def release_memory(device: torch.device) -> None:
    """Free the accelerator's memory, and the pinned main memory, that torch keeps for reuse."""
    if device.type != "cpu":
        gc.collect()
        torch.get_device_module(device).empty_cache()
    if device.type == "cuda":
        torch._C._host_emptyCache()


class OutOfMemory(InputError):
    """Memory ran out. A caller may catch this, and try again in a way that needs less."""


@contextmanager
def within_memory(remedy: str = "") -> Iterator[None]:
    """Turn running out of memory into a message that says which memory, with `remedy`."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Torch raises a plain RuntimeError when it cannot allocate main memory, or map a file.
        if isinstance(error, MemoryError) or re.search(_NO_MAIN_MEMORY, str(error)):
            raise OutOfMemory(f"Main memory ran out. {remedy}") from error
        # Apple's backend has no exception type of its own for this.
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
            raise OutOfMemory(f"The device ran out of memory. {remedy}") from error
        raise


class InFloat32(TorchFunctionMode):
    """Within this context, bf16 tensors are widened as they are used, one operation at a time."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        def widen(value: Any) -> Any:
            narrow = isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16
            return value.float() if narrow else value

        return func(*map(widen, args), **{k: widen(v) for k, v in (kwargs or {}).items()})
