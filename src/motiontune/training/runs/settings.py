"""The settings that every kind of run has: its seed, its memory, its device and its dashboard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field

from motiontune.files.toml import paths_beside, read_toml
from motiontune.settings import MAX_SEED, DeviceName, PathText, Settings
from motiontune.training.runs.dashboards import Dashboard


class RunSettings(Settings):
    model: PathText = None
    """A Hugging Face name, a folder in diffusers' format, a transformer's file, or builtin."""
    seed: int = Field(0, ge=0, le=MAX_SEED)
    """Decides the order of samples, the noise and the initial weights."""
    micro_batch_size: int | None = Field(None, ge=1, le=2**16)
    """How many samples go through the model at once. Gradient surgery acts on each such group. By
    default about 4,096 tokens' worth, if that fits."""
    checkpointed_blocks: int | None = Field(None, ge=0)
    """How many blocks use gradient checkpointing. By default the fewest that fit in memory."""
    offloaded_blocks: int | None = Field(None, ge=0)
    """How many blocks keep their frozen weights in main memory. By default the fewest that let the
    job fit the GPU."""
    fp8: bool | None = None
    """Store the frozen weights in fp8, which changes the result a little. By default only on a
    GPU, and only if nothing else fits."""
    memory: float | None = Field(None, gt=0, le=2**16)
    """Use at most this many GB of the device. A dry run plans for an NVIDIA card of this size."""
    host_memory: float | None = Field(None, gt=0, le=2**16)
    """The GB of main memory beside a GPU, to plan for. By default what is free."""
    dashboard: Dashboard | None = None
    """Also send the log to tensorboard (RUN/tensorboard) or to wandb. Each needs its extra."""
    device: DeviceName = None

    @classmethod
    def gather(cls, config: str | Path | None, overrides: Mapping[str, object]) -> Self:
        """The settings of a TOML file, with those that were given directly taking precedence."""
        given = cls.parse({name: value for name, value in overrides.items() if value is not None})
        if config is None:
            return given
        path = Path(config).expanduser()
        stored = cls.parse(read_toml(path), path).model_dump(exclude_unset=True)
        stored = paths_beside(path, stored, ("model", "init", "preserve", "rewriter"))
        return cls.parse({**stored, **given.model_dump(exclude_unset=True)})
