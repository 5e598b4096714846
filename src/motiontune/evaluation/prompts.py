"""What to generate: a shipped suite of prompts, or a user's file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from motiontune.errors import InputError
from motiontune.storage import read_text

SUITES = ("paper", "motion", "builtin")
MOST_PROMPTS = 1000
_MOST_BYTES = 4 * 2**20


class Prompt(NamedTuple):
    text: str
    domain: str = ""


def read_prompts(source: str | Path) -> list[str]:
    return [prompt.text for prompt in read_suite(source)]


def read_suite(source: str | Path) -> list[Prompt]:
    """A suite by name, or a text file with a prompt on each line.

    A line like `# this` is a remark, and `# domain: NAME` puts the prompts below it in a domain. A
    repeated prompt is kept: it is sampled again from other noise.
    """
    if source == "builtin":
        return [Prompt(text) for text in _builtin_suite()]
    shipped = Path(__file__).parent / "suites" / f"{source}.txt"
    path = shipped if source in SUITES else Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no prompt file {path}. Give a text file with a prompt on each line, or one "
            f"of the suites: {', '.join(SUITES)}."
        )
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".rtf"):
        raise InputError(f"{path} is not plain text. Save it as .txt, with a prompt on each line.")
    prompts, domain = [], ""
    for line in map(_tidy, read_text(path, _MOST_BYTES).splitlines()):
        if heading := re.fullmatch(r"(?i)# domain: ?(.*)", line):
            domain = heading[1]
        elif line and line.split()[0] != "#":
            prompts.append(Prompt(line, domain))
    if not 0 < len(prompts) <= MOST_PROMPTS:
        raise InputError(f"{path} has {len(prompts):,} prompts. Give from 1 to {MOST_PROMPTS:,}.")
    return prompts


def prompt_beside(video: Path) -> str:
    """The text of the `.txt` file of the same name, or "" if there is none."""
    file = video.with_suffix(".txt")
    return " ".join(read_text(file).split()) if file.is_file() else ""


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`names` as a table's cells will read back, with " (2)" and so on after any repeat."""
    used = dict.fromkeys(name.casefold() for name in taken)
    repeats: Counter[str] = Counter()
    found = []
    for name in map(_tidy, names):
        candidate = name
        while not candidate or candidate.casefold() in used:
            repeats[name] += 1
            candidate = f"{name} ({repeats[name] + 1})".lstrip()
        used[candidate.casefold()] = None
        found.append(candidate)
    return found


def _tidy(text: str) -> str:
    """One line of valid Unicode. A file's name need not be either."""
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def _builtin_suite() -> list[str]:
    """Each motion that the built-in model was trained on, with the colours taking turns."""
    from motiontune.simulator.appearances import COLOURS
    from motiontune.simulator.clips import caption
    from motiontune.simulator.motions import TRAINED

    colours, moving = list(COLOURS), [motion for motion in TRAINED if motion != "still"]
    return [caption(colours[index % len(colours)], motion) for index, motion in enumerate(moving)]
