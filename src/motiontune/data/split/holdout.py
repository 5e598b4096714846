"""The one rule for setting clips or edit pairs aside, to measure learning on unseen footage."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Generic, Protocol, TypeVar

from motiontune.data.split.takes import Filmed, Footage, already_seen
from motiontune.data.windows import Window

FEWEST_TO_JUDGE = 4
"""With fewer takes, a comparison seldom decides anything."""
MOST_HELD_OUT = 16
_LARGE_SET = 10


class Splittable(Filmed, Protocol):
    """A usable clip or an edit pair."""

    @property
    def take(self) -> str: ...

    @property
    def domain(self) -> str: ...

    @property
    def windows(self) -> Sequence[Window]: ...


Item = TypeVar("Item", bound=Splittable)


@dataclass(frozen=True)
class Split(Generic[Item]):
    training: list[Item]
    heldout: list[Item]

    @property
    def all(self) -> list[Item]:
        return self.training + self.heldout


def hold_out(
    items: Sequence[Item],
    count: int | None = None,
    *,
    most: int = MOST_HELD_OUT,
    seen: Sequence[Footage] = (),
) -> Split[Item]:
    """Hold out whole takes, so that copies, segments and other cameras of one stay together.

    Domains take turns, and within each the order is that of the files' hashes. The split thus
    depends on no seed or name, and adding a take moves at most one other of its domain.

    The last video, and the last take of a domain or of a size, are trained on, even if fewer are
    then held out. In a set of ten or more where that leaves nothing, such as one with a folder for
    each clip, that rule is dropped.

    Args:
        items: Clips with windows, or edit pairs.
        count: How many takes. By default a tenth, from 1 to `most`, but never a take with over a
            third of the items: one of two, or a long recording cut into most of the set.
        most: The limit of that default.
        seen: What the warm start was trained on. Its takes are never held out.
    """
    takes: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        takes[item.take].append(item)
    tainted = seen_takes(items, seen)
    order = _in_turns({name: own for name, own in takes.items() if name not in tainted})
    if count is None:
        count = min(max(round(len(takes) / 10), 1), most)
        order = [name for name in order if 3 * len(takes[name]) <= len(items)]
    count = max(min(count, len(takes) - 1), 0)
    kinds = {name: _kinds(own) for name, own in takes.items()}
    left = Counter(kind for own in kinds.values() for kind in own)
    held: set[str] = set()
    for name in order:
        if len(held) < count and all(left[kind] > 1 for kind in kinds[name]):
            held.add(name)
            left.subtract(kinds[name])
    if not held and len(takes) >= _LARGE_SET:
        held = set(order[:count])
    return Split([i for i in items if i.take not in held], [i for i in items if i.take in held])


def seen_takes(items: Sequence[Splittable], seen: Sequence[Footage]) -> set[str]:
    """The names of the items' takes that include any of the footage that was `seen`."""
    return {item.take for item in compress(items, already_seen(items, seen))}


def _kinds(take: Sequence[Splittable]) -> set[object]:
    """Its domains, its sizes, and whether it has videos or pictures."""
    return {kind for item in take for kind in (item.domain, item.windows[0].size, _moves(item))}


def _moves(item: Splittable) -> bool:
    return item.windows[0].frames > 1


def _in_turns(takes: Mapping[str, Sequence[Splittable]]) -> list[str]:
    """The first take of each domain, then each one's second, and so on. Pictures come last."""
    turns: Counter[tuple[bool, str]] = Counter()
    places = []
    for name, items in sorted(takes.items()):
        is_picture, domain = queue = not any(map(_moves, items)), min(i.domain for i in items)
        places.append((is_picture, turns[queue], domain, name))
        turns[queue] += 1
    return [name for *_, name in sorted(places)]
