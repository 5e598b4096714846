"""Fetching a file whole, and the ways in which a download fails."""

import re
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

_SILENT_SECONDS = 60


def is_hub_name(name: str) -> bool:
    """Whether `name` may be sent to Hugging Face. A mistyped path whose parent is here may not."""
    well_formed = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", name)
    return bool(well_formed) and not Path(name).parent.exists()


def read_address(address: str) -> bytes:
    """It raises if the connection drops. Torch's downloader keeps the part that came instead."""
    with urlopen(address, timeout=_SILENT_SECONDS) as response:
        return response.read()


def download_faults() -> tuple[type[Exception], ...]:
    """What `read_address` and Hugging Face's library raise when a download fails.

    The library passes on the errors of its HTTP client, whose package changes between its
    versions, and the `RuntimeError` of its Xet client.
    """
    from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

    return OSError, ValueError, RuntimeError, HTTPException, HTTPError
