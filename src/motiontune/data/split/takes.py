"""Takes: the sets of clips, or of edit pairs, that show one performance.

A model that has trained on part of a take has in effect seen all of it. Two entries are of one
take if they name the same group, share frames of a file, or are copies of each other. Separate
ranges of one file are one take too, unless each names its group.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from motiontune.data.split.copies import find_copies
from motiontune.files import storage
from motiontune.video import Scan
from motiontune.video.decode import MAX_FRAMES
from motiontune.video.fingerprint import Fingerprint

WHOLE_FILE = range(MAX_FRAMES)


@dataclass(frozen=True)
class Footage:
    """Some frames of one file."""

    digest: str
    span: range = WHOLE_FILE
    fingerprint: Fingerprint | None = field(default=None, compare=False, repr=False)
    """None where only the file's hash is known."""
    group: str = field(default="", compare=False)
    """A hash of the group that its row names, or "" if it names none."""

    @classmethod
    def of(cls, digest: str, scan: Scan, span: range, group: str = "") -> Self:
        return cls(digest, span, scan.fingerprint(span), group and storage.digest(group))

    @property
    def name(self) -> str:
        """It depends on the content alone, and sorts by the file's hash."""
        return f"{self.digest} {self.span.start:07d} {self.span.stop:07d}"


class Filmed(Protocol):
    """A clip or an edit pair."""

    @property
    def footage(self) -> Sequence[Footage]: ...


def name_takes(entries: Sequence[Filmed]) -> list[str]:
    """For each entry, the name of its take. Neither paths nor the entries' order affect it."""
    takes, names = _takes(entries), dict[int, str]()
    for footage in sorted(takes, key=lambda footage: footage.name):
        names.setdefault(takes[footage], footage.name)
    return [names[takes[entry.footage[0]]] for entry in entries]


def already_seen(entries: Sequence[Filmed], seen: Sequence[Footage]) -> list[bool]:
    """For each entry, whether its take includes any of the footage that was `seen`."""
    if not seen:
        return [False] * len(entries)
    takes = _takes(entries, seen)
    tainted = {takes[footage] for footage in seen}
    return [takes[entry.footage[0]] in tainted for entry in entries]


def _takes(entries: Sequence[Filmed], others: Sequence[Footage] = ()) -> dict[Footage, int]:
    """A number for each piece of footage, which those of one take share."""
    from scipy.sparse import coo_array, csgraph  # It would slow down `--help`.

    every = list(dict.fromkeys([*(f for entry in entries for f in entry.footage), *others]))
    places = {footage: place for place, footage in enumerate(every)}
    links = [*_by_group(entries, others), *_by_file(entries, every), *_by_pictures(every)]
    ends = np.array([(places[one], places[other]) for one, other in links], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), ends.T), shape=(len(every), len(every)))
    return dict(zip(every, csgraph.connected_components(graph, directed=False)[1], strict=True))


def _by_group(
    entries: Sequence[Filmed], others: Sequence[Footage]
) -> Iterator[tuple[Footage, Footage]]:
    firsts: dict[str, Footage] = {}
    for together in (*(entry.footage for entry in entries), *([other] for other in others)):
        own = together[0]
        first = firsts.setdefault(own.group, own) if own.group else own
        yield from ((first, footage) for footage in together)


def _by_file(
    entries: Sequence[Filmed], every: Sequence[Footage]
) -> Iterator[tuple[Footage, Footage]]:
    undivided = {f.digest for entry in entries for f in entry.footage if not f.group}
    files = defaultdict(list)
    for footage in sorted(every, key=lambda footage: footage.span.start):
        files[footage.digest].append(footage)
    for digest, (furthest, *later) in files.items():
        for footage in later:
            if digest in undivided or footage.span.start < furthest.span.stop:
                yield furthest, footage
            furthest = max(furthest, footage, key=lambda footage: footage.span.stop)


def _by_pictures(every: Sequence[Footage]) -> Iterator[tuple[Footage, Footage]]:
    ordered = sorted(every, key=lambda footage: footage.name)
    known = [(f, f.fingerprint) for f in ordered if f.fingerprint is not None]
    for one, other in find_copies([fingerprint for _, fingerprint in known]):
        yield known[one][0], known[other][0]
