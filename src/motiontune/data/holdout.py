"""Setting a few clips aside, to measure learning on what was never trained on."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from motiontune.data.clips import Clip

FEWEST_TO_JUDGE = 4
"""With fewer clips, a comparison seldom decides anything."""
_MOST = 16
_FEW = 10


def hold_out(usable: Sequence[Clip], count: int | None = None) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and those held out.

    Files are split by content, so copies, segments and other captions of one stay together.
    Domains take turns, and within each the order is that of the files' hashes. The split thus
    depends on no seed or name, and adding a file moves at most one other of its domain.

    The last video, and the last file of a domain or of a size, are trained on, even if fewer are
    then held out. In a set of ten or more where that leaves nothing, such as one with a folder for
    each clip, that rule is dropped.

    Args:
        usable: Clips with windows.
        count: How many files. By default a tenth, at least 1 and at most 16, but never a file with
            over a third of the entries: one of two, or a long recording cut into most of the set.
    """
    files: dict[str, list[Clip]] = defaultdict(list)
    for clip in usable:
        files[clip.digest].append(clip)
    order = _in_turns(files)
    if count is None:
        count = min(max(round(len(files) / 10), 1), _MOST)
        order = [digest for digest in order if 3 * len(files[digest]) <= len(usable)]
    count = max(min(count, len(files) - 1), 0)
    groups = {
        digest: {group for c in clips for group in (c.domain, c.windows[0].size, c.frames > 1)}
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
