"""Setting a few clips aside, to measure learning on what was never trained on."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from motiontune.data.clips import Clip

_MOST = 16
_FEW = 10


def hold_out(usable: Sequence[Clip], count: int | None = None) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and those held out.

    Files are split by content, so copies, segments and other captions of one stay together.
    Domains take turns, and within each the order is that of the files' hashes. The split thus
    depends on no seed or name, and adding a file moves at most one other of its domain.

    The last file of a domain or of a size is always trained on, even if fewer are then held out.
    In a set of ten or more where that leaves nothing, such as one with a folder for each clip,
    that rule is dropped.

    Args:
        usable: Clips with windows.
        count: How many files. By default a tenth, at least 1 and at most 16.
    """
    files: dict[str, list[Clip]] = defaultdict(list)
    for clip in usable:
        files[clip.digest].append(clip)
    if count is None:
        count = min(max(round(len(files) / 10), 1), _MOST)
    count = max(min(count, len(files) - 1), 0)
    order = _in_turns(files)
    groups = {
        digest: {group for clip in clips for group in (clip.domain, clip.windows[0].size)}
        for digest, clips in files.items()
    }
    left = Counter(group for each in groups.values() for group in each)
    held: set[str] = set()
    for digest in order:
        if len(held) < count and all(left[group] > 1 for group in groups[digest]):
            held.add(digest)
            left.subtract(groups[digest])
    if not held and len(files) >= _FEW:
        held = set(order[:count])
    return [c for c in usable if c.digest not in held], [c for c in usable if c.digest in held]


def _in_turns(files: dict[str, list[Clip]]) -> list[str]:
    """The first file of each domain, then each one's second, and so on. Pictures come last."""
    turns: Counter[tuple[bool, str]] = Counter()
    places = []
    for digest, clips in sorted(files.items()):
        is_picture, domain = queue = clips[0].frames == 1, min(clip.domain for clip in clips)
        places.append((is_picture, turns[queue], domain, digest))
        turns[queue] += 1
    return [digest for *_, digest in sorted(places)]
