"""The mark by which motiontune knows a file that it wrote, and that nobody has changed since.

A mark is a short text near the start of the file, in a place that the file's format keeps for
comments. It holds the SHA-256 of all the other bytes, so it stays true wherever the file is moved.
"""

import hashlib
import re
from pathlib import Path
from typing import Literal

_LABEL = "motiontune-mark:"
BLANK_MARK = _LABEL + "0" * 64
"""What a writer puts in the file, for `fill_mark` to complete."""
_MARK = re.compile(f"{_LABEL}([0-9a-f]{{64}})".encode())
_HEAD_BYTES = 2**20
"""A mark lies within these, so a model of many gigabytes is not searched for one."""


def fill_mark(content: bytes) -> bytes:
    """`content` with its checksum in its blank mark."""
    before, _, after = content.partition(BLANK_MARK.encode())
    return before + f"{_LABEL}{hashlib.sha256(before + after).hexdigest()}".encode() + after


def read_mark(path: Path) -> Literal["intact", "changed", "missing"]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not (mark := _MARK.search(head)):
            return "missing"
        file.seek(mark.end())
        checksum = hashlib.file_digest(file, lambda: hashlib.sha256(head[: mark.start()]))
    return "intact" if checksum.hexdigest() == mark[1].decode() else "changed"
