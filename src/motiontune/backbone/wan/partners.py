"""Finding from a file's path which expert it is for, and where the other expert's file is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from motiontune.files.storage import absolute_path

NAMES = ("high", "low")

_WORD = re.compile(r"(?<![A-Za-z])(?:high|low|HIGH|LOW)|High|Low")
_RANK = re.compile(r"[\W_]?(?<![a-z])(?:rank|dim|r)[\W_]?\d+", re.IGNORECASE)
_NOISE = re.compile(r"[\W_]?noise", re.IGNORECASE)
# What follows a label, as in motion_high, motion_high-000010, motion_high_v2 and high_lora.
_AFTER_LABEL = re.compile(r"$|[\W_]*\d|[\W_]+([a-z]*\d|lora|model|expert)", re.IGNORECASE)
_DETAILS = re.compile(rf"{_RANK.pattern}|(?:v|e|epoch|step)?[\W_]?\d+|noise|[\W_]", re.IGNORECASE)
"""Two names that differ only in these parts may be a pair, or two checkpoints of one run."""
_INITIALS = re.compile(r"(?<![a-z])(?:[hl]n?|hi|lo)(?![a-z])", re.IGNORECASE)
_FOLDERS = 3
"""How many folders above a file can name its expert. diffusion-pipe nests its files that deep."""


class Evidence(IntEnum):
    """How surely a "high" or a "low" in a path names an expert. The surest comes first."""

    NOISE = 0
    """In the file's name, before "noise"."""
    FOLDER = 1
    """In the name of the file's own folder, before "noise" or alone."""
    LABEL = 2
    """In the file's name, in capitals or with no ordinary word after it."""
    OUTER_FOLDER = 3
    """As `FOLDER`, but further up."""
    WORD = 4
    """In the file's name, where it may mean something else, as in high_jump."""
    TRACE = 5
    """Inside a word, or a `LABEL` in a folder's name. It counts only if the other file exists."""
    FOLDER_WORD = 6
    """In a folder's name, where it may mean something else, as in high_res. It never decides."""


@dataclass(frozen=True)
class Clue:
    """One "high" or "low" in a path."""

    evidence: Evidence
    expert: int
    swapped: tuple[Path, ...]
    """Where the other expert's file would be, the likeliest place first."""


@dataclass(frozen=True)
class ExpertMatch:
    """The expert and the paired file that a path implies. All are None if it implies nothing."""

    expert: int | None = None
    partner: Path | None = None
    doubt: str | None = None
    """A message for the user, if the path is ambiguous."""


def find_partner(path: Path, clues: Sequence[Clue]) -> ExpertMatch:
    """Decide by the strongest of the `clues`. Weaker clues can only make the path ambiguous."""
    best = min((clue.evidence for clue in clues), default=Evidence.TRACE)
    found = {clue: partner for clue in clues if (partner := _partner(path, clue))}
    surest = [clue for clue in found if clue.evidence == best <= Evidence.TRACE]
    if len(surest) == 1:
        return ExpertMatch(surest[0].expert, found[surest[0]])

    deciding = [clue for clue in clues if clue.evidence == best < Evidence.TRACE]
    places = [place for clue in deciding for place in clue.swapped]
    similar = {*found.values(), *(file for place in places for file in _alike(place, _DETAILS))}
    if not deciding and _INITIALS.search(path.stem):
        similar |= set(_alike(path, _INITIALS)) - {path}
    if similar:
        names = " or ".join(map(str, sorted(similar)[:3]))
        return ExpertMatch(doubt=f"{path} may or may not belong with {names}")
    experts = {clue.expert for clue in deciding}
    if best == Evidence.WORD or len(experts) > 1:
        return ExpertMatch(doubt=f"The name of {path} leaves open which expert it is for")
    return ExpertMatch(next(iter(experts), None))


def find_clues(path: Path) -> list[Clue]:
    """Each "high" or "low" in the path: the strongest first, and in a tie the last in the path."""
    folders = list(_in_folders(path))
    clues = []
    for word in reversed(list(_WORD.finditer(path.stem))):
        evidence, expert = _in_name(word), NAMES.index(word[0].lower())
        places = [path]
        if evidence <= Evidence.LABEL:
            places += [clue.swapped[0] for clue in folders if clue.expert == expert]
        name = _swap(word) + path.suffix
        clues.append(Clue(evidence, expert, tuple(place.with_name(name) for place in places)))
    # In high/motion_high beside low/motion_low, the folder only repeats what the name says.
    repeated = {file.parent for clue in clues for file in clue.swapped if file.is_file()}
    clues += [c for c in folders if c.swapped[0].is_file() or c.swapped[0].parent not in repeated]
    return sorted(clues, key=lambda clue: clue.evidence)


def _in_name(word: re.Match[str]) -> Evidence:
    rest = word.string[word.end() :]
    if _NOISE.match(rest):
        return Evidence.NOISE
    if rest[:1].islower() or (word[0].isupper() and rest[:1].isalpha()):
        return Evidence.TRACE
    return Evidence.LABEL if word[0].isupper() or _AFTER_LABEL.match(rest) else Evidence.WORD


def _in_folders(path: Path) -> Iterator[Clue]:
    path = absolute_path(path)
    for folder in path.parents[:_FOLDERS]:
        words = list(_WORD.finditer(folder.name))
        if len({word[0].lower() for word in words}) > 1:
            words = [word for word in words if _NOISE.match(folder.name, word.end())]
        if len({word[0].lower() for word in words}) > 1:
            continue  # This folder is named after both experts.
        for word in words:
            is_label = _in_name(word) == Evidence.LABEL
            evidence = Evidence.TRACE if is_label else Evidence.FOLDER_WORD
            if word[0] == folder.name or _NOISE.match(folder.name, word.end()):
                evidence = Evidence.FOLDER if folder == path.parent else Evidence.OUTER_FOLDER
            swapped = folder.with_name(_swap(word)) / path.relative_to(folder)
            yield Clue(evidence, NAMES.index(word[0].lower()), (swapped,))


def _swap(word: re.Match[str]) -> str:
    """The whole name, with the other expert's word in the same case."""
    other = NAMES[1 - NAMES.index(word[0].lower())]
    if not word[0].islower():
        other = other.upper() if word[0].isupper() else other.title()
    return word.string[: word.start()] + other + word.string[word.end() :]


def _partner(path: Path, clue: Clue) -> Path | None:
    """The other expert's file. Its name may differ in rank or case, if the match is one to one."""
    for swapped in clue.swapped:
        if swapped.is_file():
            return swapped
        others = _alike(swapped, _RANK)
        if len(others) == 1:
            places = [place for back in find_clues(others[0]) for place in back.swapped]
            if [absolute_path(path)] in (_alike(absolute_path(place), _RANK) for place in places):
                return others[0]
    return None


def _alike(path: Path, ignored: re.Pattern[str]) -> list[Path]:
    """The paths that exist and equal `path`, but for case and for what is `ignored`."""
    folders = [path.parent] if path.parent.is_dir() else _alike(path.parent, ignored)
    wanted = ignored.sub("", path.name).lower()
    entries = (entry for folder in folders for entry in folder.glob("*"))
    return [entry for entry in entries if ignored.sub("", entry.name).lower() == wanted]
