"""Keeping the cache within its size. A file's modification time is that of its last use."""

import math
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

_TRIMMED_SHARE = 0.9
"""A full cache is cut to this share of its limit, so that the next job need not cut it again."""
_OWN_FILES = {
    "v[0-9]*/*/??/*": re.compile(r"v\d+/[^/]+/([0-9a-f]{2})/\1[0-9a-f]{62}"),
    "checks/*/*": re.compile(r"checks/[0-9a-f]{12}/report\.html"),
}
"""Where entries and the pages of `check` lie, and their exact names. Nothing else is deleted."""


class _File(NamedTuple):
    used: int
    size: int
    path: Path


@dataclass(frozen=True)
class Evictor:
    """It deletes the files that have gone unused for longest, once they are over `limit` bytes."""

    folder: Path
    limit: float

    @contextmanager
    def job(self) -> Iterator[None]:
        """Protect the entries that this job uses from every process, and trim the cache after it.

        The job creates a file to record when it started, and no entry used since then is deleted.
        It holds a lock beside that file, which the system releases if the job is killed.
        """
        start = self._records / f"{uuid.uuid4().hex}.start"
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # The cache is read-only, or cannot lock.
                self._records.mkdir(parents=True, exist_ok=True)
                stack.callback(_forget_job, start)
                stack.enter_context(_lock_of(start))
                start.touch()
            yield
            with suppress(OSError):
                if start.exists() and self._counted() > self.limit:
                    self._trim()

    def count(self, size: int) -> None:
        """Note that a file of this size has been written."""
        with suppress(OSError):
            if self._tally.exists():
                with self._tally.open("a") as file:
                    file.write(f"{size}\n")

    @property
    def _records(self) -> Path:
        return self.folder / ".motiontune-usage"

    @property
    def _tally(self) -> Path:
        """The bytes that the last trimming left, then a line for each file written since.

        Their sum is the size of the cache, so most jobs need not list its files.
        """
        return self._records / "sizes.txt"

    def _counted(self) -> float:
        try:
            return sum(map(int, self._tally.read_bytes().split()))
        except (OSError, ValueError):
            return math.inf

    def _trim(self) -> None:
        files = sorted(self._files())
        total = sum(file.size for file in files)
        needed_from = min(self._running_jobs(), default=0)
        if total > self.limit:
            for file in files:
                if total <= _TRIMMED_SHARE * self.limit or file.used >= needed_from:
                    break
                with suppress(OSError):
                    if file.path.stat().st_mtime_ns == file.used:  # No job has used it meanwhile.
                        file.path.unlink()
                        total -= file.size
        self._tally.write_text(f"{total}\n")

    def _files(self) -> Iterator[_File]:
        for place, own in _OWN_FILES.items():
            for path in self.folder.glob(place):
                if own.fullmatch(path.relative_to(self.folder).as_posix()):
                    with suppress(OSError):
                        if stat.S_ISREG((status := path.lstat()).st_mode):
                            yield _File(status.st_mtime_ns, status.st_size, path)

    def _running_jobs(self) -> Iterator[int]:
        """When each running job started, by the file system's clock."""
        for start in self._records.glob("*.start"):
            if _has_ended(start):
                _forget_job(start)
            else:
                with suppress(FileNotFoundError):
                    yield start.stat().st_mtime_ns


def _lock_of(start: Path) -> FileLock:
    return FileLock(start.with_suffix(".lock"), timeout=0)


def _has_ended(start: Path) -> bool:
    try:
        with _lock_of(start):
            return True
    except OSError:  # The lock is held, or it is another user's.
        return False


def _forget_job(start: Path) -> None:
    for path in (start, start.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
