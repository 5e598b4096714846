"""Files of a model on Hugging Face, fetched through its own cache."""

from pathlib import Path

from motiontune.errors import InputError


def download(model: str, patterns: list[str]) -> Path:
    """The folder of `model`, a NAME or NAME@COMMIT, with at least the files that match."""
    from huggingface_hub import snapshot_download

    name, _, revision = model.partition("@")
    try:
        return Path(snapshot_download(name, allow_patterns=patterns, revision=revision or None))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot get {name} from Hugging Face: {str(error).splitlines()[0]} "
            "Check the name and the connection, or give a folder."
        ) from error
