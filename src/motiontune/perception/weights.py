"""Published weights, by name or from a folder. A missing model is an error, never replaced."""

import os
import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError

from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.downloads import download_faults, read_address
from motiontune.files.storage import digest, file_digest, read_json, reading, write_bytes
from motiontune.progress import say, without_bars

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Weights:
    title: str
    name: str
    """Its Hugging Face name. The last part names its sub-folder in a folder of weights."""
    files: tuple[str, ...]
    address: str | None = None
    """The web folder that holds the files, if they are not on Hugging Face."""

    def locate(self, folder: Path | None = None) -> Path:
        """The folder that holds `files`: in `folder` or $MOTIONTUNE_WEIGHTS, or downloaded."""
        given = folder or os.environ.get("MOTIONTUNE_WEIGHTS")
        if not given:
            return _download(self)
        home = Path(given) / self._subfolder
        for candidate in (home, Path(given)):
            if all((candidate / file).is_file() for file in self.files):
                return candidate
        raise InputError(f"The weights of {self.title} are not in {given}. {self._remedy(home)}")

    def fingerprint(self, folder: Path | None = None) -> str:
        """A digest of the files' content."""
        return digest([file_digest(self.locate(folder) / file) for file in self.files])

    def load_transformers_model(self, folder: Path, architecture: Any, **config: object) -> Any:
        """Refuses a file that lacks a tensor, which transformers would leave at random values."""
        import transformers

        fault = f"{folder} does not hold the weights of {self.title}."
        remedy = f"Download {self.name} again."
        if read_config(folder).get("model_type") != architecture.config_class.model_type:
            raise InputError(f"{fault} {remedy}")
        try:
            with without_bars(transformers):
                model, loading = architecture.from_pretrained(
                    folder,
                    use_safetensors=True,
                    dtype="float32",
                    output_loading_info=True,
                    **config,
                )
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{fault} {remedy}") from error
        if loading["missing_keys"]:
            raise InputError(f"{fault} It lacks {min(loading['missing_keys'])}. {remedy}")
        return model

    @property
    def _subfolder(self) -> str:
        return self.name.rpartition("/")[2]

    def _remedy(self, home: Path) -> str:
        return f"Put {' and '.join(self.files)} from {self.address or self.name} in {home}."


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    return config if isinstance(config, dict) else {}


@cache
def _download(weights: Weights) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        if weights.address is None:
            return [Path(hf_hub_download(weights.name, file)) for file in weights.files][-1].parent
        name = f"weights/{weights._subfolder}"
        home = Cache().folder / name
        if not all((home / file).exists() for file in weights.files):
            say(f"Downloading the weights of {weights.title}.")
            home = Cache().writable_folder(name)
            for file in weights.files:
                write_bytes(home / file, read_address(f"{weights.address}/{file}"))
    except download_faults() as error:
        raise InputError(
            f"The weights of {weights.title} could not be downloaded. "
            f"{weights._remedy(Path('DIR', weights._subfolder))} Then give --weights DIR, or set "
            "MOTIONTUNE_WEIGHTS to it."
        ) from error
    return home


def load_torch_file(model: "nn.Module", path: Path, title: str) -> None:
    """Load a .pt file into `model`. Every tensor must match, and no code in the file is run."""
    import torch

    try:
        with reading(path):
            state: dict[str, Tensor] = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not a plain file of tensors. A TorchScript archive or a pickled model is "
            f"a program, and is never run. Use the published state dictionary of {title}."
        ) from error
    try:
        model.load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{path} does not hold the weights of {title}. Download them again."
        ) from error
