"""What to generate: a shipped suite of prompts, or a user's file."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from motiontune.errors import InputError
from motiontune.storage import read_text

SUITES = ("paper", "motion", "builtin")
MOST_PROMPTS = 1000
_MOST_BYTES = 4 * 2**20


def read_prompts(source: str | Path) -> list[str]:
    """A suite by name, or a text file with a prompt on each line. A line like `# this` is a remark.

    A repeated prompt is kept: it is sampled again from other noise.
    """
    if source == "builtin":
        return _builtin_suite()
    shipped = Path(__file__).parent / "suites" / f"{source}.txt"
    path = shipped if source in SUITES else Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no prompt file {path}. Give a text file with a prompt on each line, or one "
            f"of the suites: {', '.join(SUITES)}."
        )
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".rtf"):
        raise InputError(f"{path} is not plain text. Save it as .txt, with a prompt on each line.")
    lines = map(_tidy, read_text(path, _MOST_BYTES).splitlines())
    prompts = [line for line in lines if line and line.split()[0] != "#"]
    if not 0 < len(prompts) <= MOST_PROMPTS:
        raise InputError(f"{path} has {len(prompts):,} prompts. Give from 1 to {MOST_PROMPTS:,}.")
    return prompts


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
