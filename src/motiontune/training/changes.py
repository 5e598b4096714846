"""What keeps a planned run from continuing the one in its folder."""

import shlex
from collections.abc import Collection, Iterator

from motiontune.training.record import RunRecord

_MEMORY = ("checkpointed_blocks", "offloaded_blocks", "memory", "host_memory")
_INCIDENTAL = ("previews", "dashboard", *_MEMORY, "device", "model", "init")
"""These do not change what is learned. The content of the last two is compared by its hash."""
_UNRECORDED = {"fp8": False, "signal": None}
"""How runs were trained before these settings existed."""
_HASHED = {"model": "the model", "init": "the warm start (init)", "reader": "the reader"}
_LISTED = 8


def what_changed(earlier: RunRecord, record: RunRecord, free: Collection[str] = ()) -> str:
    """In words, or "" if nothing did but the `free` settings."""
    changes = list(_changes(earlier, record, free))
    more = [f"and {len(changes) - _LISTED} more"] * (len(changes) > _LISTED)
    return "; ".join(changes[:_LISTED] + more)


def flags_to_restore(earlier: RunRecord, record: RunRecord, free: Collection[str] = ()) -> str:
    """What to type for the earlier settings, or "" if one was unset, which no flag can say."""
    words = []
    for name, was, _ in _changed_settings(earlier, record, free):
        if was is None:
            return ""
        flag = "--" + "no-" * (was is False) + name.replace("_", "-")
        words += [flag] if isinstance(was, bool) else [flag, str(was)]
    return shlex.join(words)


def _changed_settings(
    earlier: RunRecord, record: RunRecord, free: Collection[str]
) -> Iterator[tuple[str, object, object]]:
    before = _UNRECORDED | earlier.settings
    for name, now in record.settings.items():
        if name not in (*free, *_INCIDENTAL) and (was := before.get(name, now)) != now:
            yield name, was, now


def _changes(earlier: RunRecord, record: RunRecord, free: Collection[str]) -> Iterator[str]:
    settings = [
        f"{name} was {'unset' if was is None else was} and is now {'unset' if now is None else now}"
        for name, was, now in _changed_settings(earlier, record, free)
    ]
    yield from settings
    for name, thing in _HASHED.items():
        if earlier.hashes.get(name) != record.hashes.get(name):
            yield f"{thing} has other weights than {earlier.settings.get(name)} had"
    if earlier.hashes.get("data") != record.hashes["data"] and not settings:
        yield from list(_clip_changes(earlier, record)) or ["the clips are in another order"]


def _clip_changes(earlier: RunRecord, record: RunRecord) -> Iterator[str]:
    before, after = ({clip.name for clip in each.clips} for each in (earlier, record))
    yield from (f"{name} was added" for name in sorted(after - before))
    yield from (f"{name} is gone" for name in sorted(before - after))
    aspects = {"digest": "content", "caption": "caption", "domain": "domain", "windows": "frames"}
    named = after ^ before
    for field, aspect in aspects.items():
        old, new = ({(c.name, getattr(c, field)) for c in each.clips} for each in (earlier, record))
        changed = {name for name, _ in old ^ new} - named
        yield from (f"the {aspect} of {name} changed" for name in sorted(changed))
        named |= changed
