"""Write docs/reference.md from the commands' own signatures and docstrings."""

from pathlib import Path

from motiontune.cli.arguments import REQUIRED, Argument, summary_of
from motiontune.cli.groups import grouped_arguments
from motiontune.cli.main import COMMANDS, function_of

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_INTRODUCTION = """\
# Commands and settings

`python recipes/write_reference.py` generates this page from the code.

Each command is the Python function of the same name, with `_` for `-` in every name. A settings
file takes the same names. Every command has `--json`, which prints its result as one JSON document.
Progress goes to stderr. The exit status is 0 for success, 2 for bad input and 130 when stopped.

For completion in bash, or in zsh after `autoload bashcompinit && bashcompinit`:

    complete -o default -C 'motiontune --complete' motiontune
"""


def reference() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, COMMANDS)])


def _section(command: str) -> str:
    function = function_of(command)
    groups = grouped_arguments(function).values()
    arguments = [each for group in groups for each in group if each.name != "json"]
    needed = [
        f"{each.spelling} {each.name.upper()}" if each.form == "flag" else each.spelling
        for each in arguments
        if each.default is REQUIRED
    ]
    usage = " ".join(["motiontune", command, *needed])
    table = ["| Argument | Default | Meaning |", "|---|---|---|", *map(_row, arguments)]
    return "\n".join([f"## {command}\n", f"    {usage}\n", f"{summary_of(function)}\n", *table, ""])


def _row(argument: Argument) -> str:
    default = argument.shown_default and f"`{argument.shown_default}`"
    return f"| `{argument.spelling}` | {default} | {argument.meaning.replace('|', '/')} |"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
