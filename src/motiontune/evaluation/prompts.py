"""What to generate: a shipped suite of prompts, or a user's file."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained
from motiontune.errors import InputError
from motiontune.evaluation.prompt_files import Prompt, one_line, read_prompt_file
from motiontune.files.storage import read_text

SUITES = ("paper", "motion", "builtin")
MOST_PROMPTS = 1000


def read_suite(source: str | Path) -> list[Prompt]:
    """A suite by name, or a user's file. A repeated prompt is kept, to sample from other noise."""
    if source == "builtin":
        return [Prompt(text) for text in _builtin_suite()]
    shipped = Path(__file__).parent / "suites" / f"{source}.txt"
    path = shipped if source in SUITES else Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no prompt file {path}. Give a text file with a prompt on each line, or one "
            f"of the suites: {', '.join(SUITES)}."
        )
    prompts = read_prompt_file(path)
    if not 0 < len(prompts) <= MOST_PROMPTS:
        raise InputError(f"{path} has {len(prompts):,} prompts. Give from 1 to {MOST_PROMPTS:,}.")
    return prompts


def general_suite(pretrained: Pretrained | None) -> str:
    """The name of the suite of motions that this model knows."""
    return "builtin" if pretrained and pretrained.name == BUILTIN else "motion"


def prompt_beside(video: Path) -> str:
    """The text of the `.txt` file of the same name, or "" if there is none."""
    file = video.with_suffix(".txt")
    return " ".join(read_text(file).split()) if file.is_file() else ""


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`names`, each on one line, with " (2)" and so on after any that repeats or is `taken`."""
    used = dict.fromkeys(name.casefold() for name in taken)
    repeats: Counter[str] = Counter()
    found = []
    for name in map(one_line, names):
        candidate = name
        while not candidate or candidate.casefold() in used:
            repeats[name] += 1
            candidate = f"{name} ({repeats[name] + 1})".lstrip()
        used[candidate.casefold()] = None
        found.append(candidate)
    return found


def _builtin_suite() -> list[str]:
    """Each motion that the built-in model was trained on, with the colours taking turns."""
    from motiontune.simulator.appearances import COLOURS
    from motiontune.simulator.clips import caption
    from motiontune.simulator.motions import TRAINED

    colours, moving = list(COLOURS), [motion for motion in TRAINED if motion != "still"]
    return [caption(colours[index % len(colours)], motion) for index, motion in enumerate(moving)]
