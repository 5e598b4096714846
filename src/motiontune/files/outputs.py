"""The one rule for which files a command may replace.

A command never replaces an input (`spare_inputs`). Otherwise it replaces only its own output: a
file whose mark is intact (`Outputs`), or a file in a folder that it has marked (`claim_folder`).
`--overwrite` lets it replace other files too, but still no input.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from motiontune.errors import InputError
from motiontune.files.marks import read_mark
from motiontune.files.storage import atomic, reading, remove_partial_files, writing

_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep")


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse if an input is one of `outputs`, or lies in one, by any link or spelling."""
    unvisited, written = list(outputs), dict[tuple[int, int], Path]()
    while unvisited:
        path = unvisited.pop()
        if (identity := _identity(path)) and identity not in written:
            written[identity] = path
            unvisited += real_path(path).glob("*")
    for path in inputs:
        if (identity := _identity(path)) in written:
            raise InputError(
                f"{written[identity]} is an input of this command, and would be replaced by its "
                "output. Choose another --out."
            )


def _identity(path: Path) -> tuple[int, int] | None:
    """The device and inode, which all links to a file share. None if it cannot be reached."""
    try:
        status = real_path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def real_path(path: Path) -> Path:
    """Where `path` leads once its folders are made: `new/../a.mp4` is `a.mp4`.

    Unlike `Path.resolve`, it does not raise at a looping link.
    """
    return Path(os.path.realpath(path))


def output_file(name: str | Path, suffix: str) -> Path:
    """The file that `--out` names, if it is of the right kind and can be written."""
    path = Path(name).expanduser()
    if path.suffix.lower() != suffix:
        raise InputError(f"{name} does not end in {suffix}. Name the file to write with --out.")
    with writing(path):
        folder = next(filter(os.path.lexists, path.absolute().parents))
        tempfile.TemporaryFile(dir=folder).close()
    return path


@dataclass(frozen=True)
class Outputs:
    """The files that one command writes outside a folder of its own.

    Creating this object refuses any file that may not be replaced, so create it before the work.
    """

    paths: Sequence[Path]
    inputs: Sequence[Path]
    overwrite: bool

    def __post_init__(self) -> None:
        self._check()

    def write(self, contents: Mapping[Path, bytes]) -> None:
        """Write all the files or none. Each needs a mark, or the next run may not replace it."""
        try:
            self._check()
        except InputError as refusal:  # A file has appeared or changed during the work.
            with writing(beside := self.paths[0].parent):
                spare = Path(tempfile.mkdtemp(prefix="motiontune-", dir=beside))
            _write_all({spare / path.name: content for path, content in contents.items()})
            raise InputError(f"{refusal} The finished work is kept in {spare}.") from None
        _write_all(contents)

    def _check(self) -> None:
        for path in self.paths:
            with writing(path):
                if real_path(path).is_dir():
                    raise InputError(f"{path} is a folder. Name the file to write with --out.")
        spare_inputs(self.paths, self.inputs)
        for path in self.paths:
            if not self.overwrite and (reason := _why_kept(path)):
                raise InputError(
                    f"{path} {reason}. Choose another --out, or give --overwrite to replace it."
                )


def _why_kept(path: Path) -> str | None:
    """Why `path` may not be replaced. None if it is missing, or is as motiontune wrote it."""
    entry = real_path(path.parent) / path.name
    if not os.path.lexists(entry):
        return None
    with reading(path):
        mark = read_mark(entry) if entry.is_file() and not entry.is_symlink() else "missing"
    return {
        "missing": "already exists, and lacks the mark of a file that motiontune wrote",
        "changed": "has been changed since motiontune wrote it",
    }.get(mark)


def _write_all(contents: Mapping[Path, bytes]) -> None:
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(atomic(path)).write_bytes(content)


def folder_mark(folder: Path, kind: str) -> Path:
    """The hidden file which says that `folder` holds a `kind` of output, such as "run"."""
    return folder / f".motiontune-{kind}"


@contextmanager
def claim_folder(folder: Path, kind: str, *, recognised: bool = False) -> Iterator[Path]:
    """Lock `folder`, so that this process alone writes a `kind` of output into it.

    The folder must be new, empty, or have held the same kind before, which a hidden mark records.
    A copy can lose hidden files, so the caller may have `recognised` the folder by its content.
    """
    mark = folder_mark(folder, kind)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        empty = all(entry.name in _SYSTEM_FILES for entry in folder.iterdir())
        if not (empty or recognised or mark.exists()):
            raise InputError(
                f"{folder} holds files that are not a motiontune {kind}. "
                "Choose a new or empty folder with --out."
            )
        mark.touch()
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot use {folder} as a folder: {error.strerror}. Choose another with --out."
        ) from error
    with lock:
        remove_partial_files(folder)
        yield folder
