"""Fetching a file whole, and the ways in which a download fails."""

import re
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

_SILENT_SECONDS = 60


def is_hub_name(name: str) -> bool:
    """Whether `name` is a Hugging Face name, and not a mistyped path in an existing folder."""
    well_formed = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", name)
    return bool(well_formed) and not Path(name).parent.exists()


def read_address(address: str) -> bytes:
    """Download a file, and raise if the connection drops. Torch would keep the partial file."""
    with urlopen(address, timeout=_SILENT_SECONDS) as response:
        return response.read()


def download_faults() -> tuple[type[Exception], ...]:
    """What `read_address` and Hugging Face's library raise when a download fails.

    The library passes on the errors of its HTTP client, whose package changes between its
    versions, and the `RuntimeError` of its Xet client.
    """
    from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

    return OSError, ValueError, RuntimeError, HTTPException, HTTPError
