"""`state.safetensors`: all that resuming needs, in one file so that it changes at one instant."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch.nn import Parameter
from torch.optim import Optimizer

from motiontune.backbone.weights import assign, read_weights, write_weights
from motiontune.errors import InputError
from motiontune.training.run import STATE


def save_state(
    folder: Path, step: int, parameters: Mapping[str, Parameter], optimisers: Sequence[Optimizer]
) -> None:
    tensors = {"step": torch.tensor(step)}
    for name, parameter in parameters.items():
        tensors[f"weights/{name}"] = parameter
        for optimiser in optimisers:
            for slot, value in optimiser.state.get(parameter, {}).items():
                tensors[f"optimiser/{name}/{slot}"] = value
    write_weights(folder / STATE, tensors)


def saved_step(folder: Path) -> int:
    """The step that training would continue after."""
    path = folder / STATE
    return int(read_weights(path).get("step", 0)) if path.exists() else 0


def load_state(
    folder: Path, parameters: Mapping[str, Parameter], optimisers: Sequence[Optimizer]
) -> int | None:
    """Restore the weights and optimisers, and return the step. None if nothing is saved yet."""
    path = folder / STATE
    if not path.exists():
        return None
    weights, slots = {}, {name: dict[str, torch.Tensor]() for name in parameters}
    tensors = read_weights(path)
    if "step" not in tensors:
        raise InputError(f"{path} is not a training state. Restore it, or start a new run.")
    for key, tensor in tensors.items():
        match key.split("/"):
            case ["weights", name]:
                weights[name] = tensor
            case ["optimiser", name, slot] if name in slots:
                slots[name][slot] = tensor
    assign(parameters, weights, path)

    names = {parameter: name for name, parameter in parameters.items()}
    for optimiser in optimisers:
        own = [
            names[parameter] for group in optimiser.param_groups for parameter in group["params"]
        ]
        state = {index: slots[name] for index, name in enumerate(own) if slots[name]}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return int(tensors["step"])
