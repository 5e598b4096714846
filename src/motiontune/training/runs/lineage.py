"""The footage that a LoRA was trained on, by its own run and by the runs that it started from."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from motiontune.backbone.lora.pairs import named_files
from motiontune.data.scans import Source, scan_sources
from motiontune.data.split.takes import Footage
from motiontune.errors import InputError
from motiontune.files.cache import Arrays, Cache
from motiontune.files.storage import file_digest, write_bytes
from motiontune.training.runs.folder import TRAINED_ON, find_weights
from motiontune.training.runs.record import RunRecord, path_within
from motiontune.video.fingerprint import FINGERPRINT_VERSION


@dataclass(frozen=True)
class TrainedOn:
    footage: tuple[Footage, ...] = ()
    complete: bool = True
    """False if some of the training is unknown, as with another tool's LoRA file."""

    def including(self, footage: Iterable[Footage]) -> "TrainedOn":
        return TrainedOn(tuple(dict.fromkeys([*footage, *self.footage])), self.complete)

    def store(self, folder: Path, record: RunRecord) -> None:
        """Write it to the run. Exports must not reveal it, so they look up a copy in the cache."""
        arrays = self._arrays()
        write_bytes(folder / TRAINED_ON, safetensors.numpy.save(arrays))
        Cache().put("trained on", _key(record.hashes["data"], record.hashes.get("init")), arrays)

    def _arrays(self) -> Arrays:
        spans = [[f.digest, int(f.span.start), int(f.span.stop), f.group] for f in self.footage]
        index = json.dumps({"footage": spans, "complete": self.complete}).encode()
        return {"index": np.frombuffer(index, np.uint8)} | {
            _fingerprint_name(place): np.ascontiguousarray(each.fingerprint)
            for place, each in enumerate(self.footage)
            if each.fingerprint is not None
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        index = json.loads(arrays["index"].tobytes())
        footage = (
            Footage(digest, range(start, stop), arrays.get(_fingerprint_name(place)), group)
            for place, (digest, start, stop, group) in enumerate(index["footage"])
        )
        return cls(tuple(footage), index["complete"])


def trained_on(source: str | Path, descendants: frozenset[Path] = frozenset()) -> TrainedOn:
    """The footage behind a run, one of its checkpoints, or a LoRA file."""
    weights, run = find_weights(source)
    if run:
        return trained_on_by_run(run.folder, run.record, descendants)
    each = [_of_export(file) for file in named_files(weights)]
    return TrainedOn(complete=all(own.complete for own in each)).including(
        footage for own in each for footage in own.footage
    )


def trained_on_by_run(
    folder: Path, record: RunRecord, descendants: frozenset[Path] = frozenset()
) -> TrainedOn:
    """A run of format 1 stored none of this, so its clips and its warm start are looked up."""
    with suppress(OSError, SafetensorError, KeyError, ValueError):
        return TrainedOn.from_arrays(safetensors.numpy.load_file(folder / TRAINED_ON))
    files = {
        path_within(Path(record.source), c.name): c.digest for c in record.clips if not c.heldout
    }
    sources = scan_sources(files, Cache())
    own = [_whole_file(digest, sources[path]) for path, digest in files.items()]
    before = _of_warm_start(folder.resolve(), record, descendants)
    recognisable = all(footage.fingerprint is not None for footage in own)
    return replace(before, complete=before.complete and recognisable).including(own)


def _whole_file(digest: str, source: Source | str) -> Footage:
    if isinstance(source, str) or source.digest != digest:
        return Footage(digest)
    return Footage.of(digest, source.scan, range(source.scan.frames))


def _of_warm_start(folder: Path, record: RunRecord, descendants: frozenset[Path]) -> TrainedOn:
    """The warm start's footage. A relative path is tried from here and from above the run."""
    if not (init := record.settings.get("init")):
        return TrainedOn()
    if folder not in descendants:
        for path in (base / Path(init).expanduser() for base in (Path(), *folder.parents)):
            with suppress(InputError):
                if _has_held(path, record.hashes.get("init", "")):
                    return trained_on(path, descendants | {folder})
    return TrainedOn(complete=False)


def _has_held(source: Path, digest: str) -> bool:
    """Whether a run or a LoRA file has weights with this hash, now or in a checkpoint."""
    weights, run = find_weights(source)
    return digest in map(file_digest, [weights, *(run.checkpoints() if run else [])])


def _of_export(weights: Path) -> TrainedOn:
    with suppress(OSError, SafetensorError), safe_open(weights, "numpy") as file:
        header = file.metadata() or {}
        key = _key(header.get("data_sha256"), header.get("init_sha256"))
        if arrays := Cache().get("trained on", key):
            return TrainedOn.from_arrays(arrays)
    return TrainedOn(complete=False)


def _key(data: str | None, init: str | None) -> dict[str, str | None]:
    return {"data": data, "init": init}


def _fingerprint_name(place: int) -> str:
    return f"fingerprint.v{FINGERPRINT_VERSION}.{place}"
