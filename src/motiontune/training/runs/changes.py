"""The settings that a resumed run keeps, and the changes that prevent it from resuming."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TypeVar

from motiontune.files.tables import abridged
from motiontune.settings import Settings
from motiontune.training.runs.record import RunRecord

Chosen = TypeVar("Chosen", bound=Settings)

_MEMORY = ("checkpointed_blocks", "offloaded_blocks", "memory", "host_memory")
_PER_CALL = ("dashboard", *_MEMORY, "device", "model")
"""A resumed run does not inherit these. They may differ from one machine or day to the next."""
_INCIDENTAL = ("previews", "init", "preserve", *_PER_CALL)
"""These do not change what is learned. The files that they name are compared by hash."""
_FREE = {"lora": ("steps", "early_stop"), "editor": ("check_reader",)}
"""Each kind of run may also change these. An editor's steps are fixed, since they set its rates."""
_UNRECORDED = {
    "fp8": False,
    "signal": None,
    "max_gradient_ratio": 0.0,
    "max_size": None,
    "evaluated_clips": 0,
    "early_stop": False,
    "camera": "keep",
}
"""How runs were trained before these settings existed."""
_HASHED = {"model": "the model", "init": "the warm start (init)", "reader": "the reader"}
_LISTED = 8


def with_recorded(chosen: Chosen, earlier: RunRecord) -> Chosen:
    """`chosen`, with the run's recorded value for each setting that the user did not give."""
    recorded = {
        name: value
        for name, value in (_UNRECORDED | earlier.settings).items()
        if name in type(chosen).model_fields and name not in _PER_CALL
    }
    return chosen.parse(recorded | chosen.model_dump(exclude_unset=True))


def what_changed(earlier: RunRecord, record: RunRecord, clip_changes: Sequence[str] = ()) -> str:
    """The changes that prevent a run from resuming, in words, or "" if there are none."""
    settings = [
        f"{name} was {'unset' if was is None else was} and is now {'unset' if now is None else now}"
        for name, was, now in _changed_settings(earlier, record)
    ]
    # A changed setting can itself change the windows or captions, so those are then not listed.
    return listed([*(settings or clip_changes), *_changed_files(earlier, record)])


def listed(changes: Sequence[str]) -> str:
    return "; ".join(abridged(changes, _LISTED))


def flags_to_restore(earlier: RunRecord, record: RunRecord) -> str:
    """The flags that give the earlier settings, or "" if one was unset, which no flag can do."""
    words = []
    for name, was, _ in _changed_settings(earlier, record):
        if was is None:
            return ""
        flag = name.replace("_", "-")
        if isinstance(was, bool):
            words.append(f"--{flag}" if was else f"--no-{flag}")
        else:
            words += [f"--{flag}", str(was)]
    return shlex.join(words)


def _changed_settings(
    earlier: RunRecord, record: RunRecord
) -> Iterator[tuple[str, object, object]]:
    before = _UNRECORDED | earlier.settings
    free = *_FREE[record.kind], *_INCIDENTAL
    for name, now in record.settings.items():
        if name not in free and (was := before.get(name, now)) != now:
            yield name, was, now


def _changed_files(earlier: RunRecord, record: RunRecord) -> Iterator[str]:
    for name, thing in _HASHED.items():
        # Another release may hash the same warm start differently. The run no longer reads it.
        same_file = name == "init" and earlier.settings.get(name) == record.settings.get(name)
        excused = same_file and not earlier.is_of_this_release
        if earlier.hashes.get(name) != record.hashes.get(name) and not excused:
            yield f"{thing} has other weights than {earlier.settings.get(name)} had"
    if earlier.hashes.get("preserve") != record.hashes.get("preserve"):
        yield "the captions of --preserve have changed"
