"""`metrics.jsonl`: a line for each step."""

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from motiontune.files.storage import read_text, write_text, writing
from motiontune.training.runs.folder import HISTORY

LogLine: TypeAlias = dict[str, float]


def read_history(folder: Path) -> list[LogLine]:
    """The log's complete lines. A killed process or a full disk can leave the last one cut off."""
    path = folder / HISTORY
    records = []
    for line in read_text(path).splitlines() if path.exists() else []:
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and isinstance(record.get("step"), int):
            records.append(record)
    return records


class History:
    """The log of a run that continues after step `keep_through`, or starts if that is None."""

    def __init__(
        self, folder: Path, keep_through: int | None, watch: Callable[[LogLine], None]
    ) -> None:
        self._path, self._watch = folder / HISTORY, watch
        last = -1 if keep_through is None else keep_through
        self.records = [record for record in read_history(folder) if record["step"] <= last]
        write_text(self._path, "".join(json.dumps(record) + "\n" for record in self.records))

    def append(self, values: Mapping[str, float]) -> None:
        """Add a line. JSON has no NaN, so a value that is not finite is left out."""
        record = {name: value for name, value in values.items() if math.isfinite(value)}
        self.records.append(record)
        with writing(self._path), self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self._watch(record)

    def sync(self) -> None:
        with writing(self._path), self._path.open("a") as file:
            os.fsync(file.fileno())
