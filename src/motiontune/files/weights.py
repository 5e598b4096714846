"""Named tensors in safetensors files. Nothing is ever unpickled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from motiontune.errors import InputError
from motiontune.files.marks import BLANK_MARK, fill_mark
from motiontune.files.storage import reading, write_bytes

_CHECKSUM = "motiontune.sha256"


def write_weights(
    path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> None:
    """Write atomically, with a checksum: reading the file fails if any tensor has changed since."""
    stored = _storable(tensors)
    _require_finite(stored, f"The weights for {path} are not finite, and were not saved")
    header = {**(metadata or {}), _CHECKSUM: _checksum(stored)}
    write_bytes(path, _in_order(safetensors.torch.save(stored, header)))


def marked_weights(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bytes:
    """A file for other tools, with the mark by which `export` knows its own output.

    It has no checksum of its tensors, since other tools may rescale a LoRA and keep its header.
    """
    header = {**metadata, "motiontune.mark": BLANK_MARK}
    return fill_mark(_in_order(safetensors.torch.save(_storable(tensors), header)))


def is_sealed(path: Path) -> bool:
    """Whether training wrote this file: the weights or the state of a run or of an editor."""
    if not path.is_file():
        return False
    try:
        with reading(path), safe_open(path, framework="pt") as file:
            return _CHECKSUM in (file.metadata() or {})
    except SafetensorError:
        return False


def _storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def _in_order(content: bytes) -> bytes:
    """The file with its metadata sorted, so that equal weights always give equal bytes."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["__metadata__"] = dict(sorted(header.get("__metadata__", {}).items()))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + content[end:]


def read_weights(path: Path) -> dict[str, Tensor]:
    return read_weights_and_metadata(path)[0]


def read_weights_and_metadata(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with reading(path), safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(
            f"{path} is damaged, or is not a safetensors file ({error}). Get a whole copy; "
            "convert .pt and .ckpt files first."
        ) from error
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(tensors):
        raise InputError(f"{path} has changed since it was written. Get a whole copy.")
    _require_finite(tensors, f"{path} holds weights that are not finite")
    return tensors, metadata


def assign(parameters: Mapping[str, Tensor], tensors: Mapping[str, Tensor], source: Path) -> None:
    """Copy `tensors`, read from `source`, into the parameters of the same names and shapes."""
    for name in sorted({*parameters, *tensors}):
        if (
            name not in parameters
            or name not in tensors
            or parameters[name].shape != tensors[name].shape
        ):
            raise InputError(
                f"{source} does not fit this model and these settings, starting with {name}. "
                "Use the model that it was trained on."
            )
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(tensors[name])


def _require_finite(tensors: Mapping[str, Tensor], fault: str) -> None:
    for name, tensor in tensors.items():
        if not tensor.float().isfinite().all():
            raise InputError(f"{fault}, starting with {name}. Go back to an earlier checkpoint.")


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        checksum.update(tensor.flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
