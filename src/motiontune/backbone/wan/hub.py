"""Files of a model on Hugging Face, fetched through its own cache."""

from http.client import responses
from pathlib import Path

from motiontune.errors import InputError
from motiontune.files.downloads import download_faults


def download(model: str, patterns: list[str]) -> Path:
    """The folder of `model`, a NAME or NAME@COMMIT, with at least the files that match."""
    from huggingface_hub import snapshot_download

    name, _, revision = model.partition("@")
    try:
        return Path(snapshot_download(name, allow_patterns=patterns, revision=revision or None))
    except download_faults() as error:
        raise InputError(
            f"Cannot get {name} from Hugging Face: {_reason(error)}. Check the name, your access "
            "to it and the connection, or give a folder."
        ) from error


def _reason(error: BaseException) -> str:
    """The HTTP status, or else the first line of the underlying error."""
    for each in (error, cause := error.__cause__ or error):
        if status := getattr(getattr(each, "response", None), "status_code", None):
            return f"it answers {status} {responses.get(status, '')}".strip()
    return (str(cause).strip() or type(cause).__name__).splitlines()[0].rstrip(".")
