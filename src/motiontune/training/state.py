"""`state.safetensors`: all that resuming needs, in one file so that a save is atomic."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from motiontune.errors import InputError
from motiontune.files.weights import assign, read_weights, write_weights
from motiontune.training.runs.folder import STATE


def saved_step(folder: Path) -> int:
    """The step that training would continue after. Loading the state checks the rest of it."""
    path = folder / STATE
    with suppress(SafetensorError, OSError), safe_open(path, framework="pt") as file:
        if step := int(file.get_tensor("step")):
            return step
    # A state at step 0 gets deleted, so read it whole: a damaged file must raise an error instead.
    return int(read_weights(path).get("step", 0)) if path.exists() else 0


@dataclass(frozen=True)
class State:
    folder: Path
    parameters: Mapping[str, Parameter]
    optimisers: Sequence[Optimizer]
    averages: Mapping[str, Tensor]

    def save(self, step: int) -> None:
        tensors = {"step": torch.tensor(step), **self._weights()}
        for name, parameter in self.parameters.items():
            for optimiser in self.optimisers:
                for slot, value in optimiser.state.get(parameter, {}).items():
                    tensors[f"optimiser/{name}/{slot}"] = value
        write_weights(self.folder / STATE, tensors)

    def load(self) -> int | None:
        """Restore everything, and return the step. None if nothing is saved yet."""
        path = self.folder / STATE
        if not path.exists():
            return None
        tensors = read_weights(path)
        if (step := tensors.pop("step", None)) is None:
            raise InputError(f"{path} is not a training state. Restore it, or start a new run.")
        slots: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key in [key for key in tensors if key.startswith("optimiser/")]:
            name, _, slot = key.removeprefix("optimiser/").rpartition("/")
            slots[name][slot] = tensors.pop(key)
        assign(self._weights(), tensors, path)

        names = {parameter: name for name, parameter in self.parameters.items()}
        for optimiser in self.optimisers:
            own = [names[each] for group in optimiser.param_groups for each in group["params"]]
            state = {index: slots[name] for index, name in enumerate(own) if name in slots}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return int(step)

    def _weights(self) -> dict[str, Tensor]:
        groups = {"weights": self.parameters, "average": self.averages}
        return {
            f"{kind}/{name}": each for kind, own in groups.items() for name, each in own.items()
        }
