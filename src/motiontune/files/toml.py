"""Settings in a TOML file."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from motiontune.errors import InputError
from motiontune.files.storage import read_text
from motiontune.settings import TOO_LONG, refuse_huge_numbers

MAX_SETTINGS_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    # Text copied from a web page has no-break spaces, which no editor shows.
    text = re.sub(r"\r\n?", "\n", read_text(path, MAX_SETTINGS_BYTES)).replace("\xa0", " ")
    try:
        values = tomllib.loads(text)
        refuse_huge_numbers(values, path)
    except RecursionError as error:
        raise InputError(f"{path} has too many brackets within brackets. Remove them.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write numbers with a decimal point, text in "
            "straight quotes, and Windows paths in single quotes."
        ) from error
    except ValueError as error:  # Python refuses to read thousands of digits.
        raise InputError(f"{path} {TOO_LONG}") from error
    return values


def paths_beside(
    file: Path, values: Mapping[str, object], names: Iterable[str]
) -> dict[str, object]:
    """`values`, in which each setting of `names` that names a file beside `file` gets its path."""
    found = dict(values)
    for name in found.keys() & names:
        if (path := file.parent / str(found[name]).replace("\\", "/")).exists():
            found[name] = str(path)
    return found
