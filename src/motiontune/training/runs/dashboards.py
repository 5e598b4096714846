"""A run's log, sent on to TensorBoard or to Weights & Biases. Neither is used unless asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, TypeAlias

from motiontune.errors import InputError
from motiontune.files.storage import digest
from motiontune.training.runs.history import LogLine

Dashboard: TypeAlias = Literal["tensorboard", "wandb"]
Watcher: TypeAlias = Callable[[LogLine], None]

_PRIVATE = ("model", "init", "preserve", "trigger", "rewriter")
"""These settings can hold a path or the user's own text, so they are not sent to wandb."""


def require_installed(name: Dashboard | None) -> None:
    if name is not None and find_spec(name) is None:
        raise InputError(f"{name} is not installed. Run `pip install 'motiontune[{name}]'`.")


def dashboard(
    name: Dashboard | None, folder: Path, settings: Mapping[str, object]
) -> AbstractContextManager[Watcher]:
    """Gives a function to call with each line of the log. A resumed run continues its curves."""
    if name is None:
        return nullcontext(lambda record: None)
    return _tensorboard(folder) if name == "tensorboard" else _wandb(folder, settings)


@contextmanager
def _tensorboard(folder: Path) -> Iterator[Watcher]:
    from torch.utils.tensorboard import SummaryWriter

    def watch(record: LogLine) -> None:
        for key in record.keys() - {"step"}:
            writer.add_scalar(key, record[key], record["step"])

    with SummaryWriter(str(folder / "tensorboard"), flush_secs=10) as writer:
        yield watch


@contextmanager
def _wandb(folder: Path, settings: Mapping[str, object]) -> Iterator[Watcher]:
    import wandb

    # Send only numbers: not the console, which names clips, nor the command line or the code.
    quiet = wandb.Settings(console="off", disable_git=True, save_code=False, x_disable_meta=True)
    shown = {key: value for key, value in settings.items() if key not in _PRIVATE}
    identity = digest([str(folder.resolve()), settings.get("seed")])[:16]
    try:
        run = wandb.init(
            name=folder.resolve().name,
            id=identity,
            resume="allow",
            dir=folder,
            config=shown,
            settings=quiet,
        )
    except wandb.Error as error:
        raise InputError(f"Cannot start wandb: {error} Run `wandb login` first.") from error
    with run:
        run.define_metric("*", step_metric="step")
        yield run.log
