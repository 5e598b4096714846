"""From what was typed to a call of a command's function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Any

import tyro
from tyro.conf import DisallowNone, FlagCreatePairsOff, OmitArgPrefixes, Positional, arg

from motiontune.cli.arguments import REQUIRED, Argument, summary_of
from motiontune.cli.groups import grouped_arguments
from motiontune.cli.hints import flag_hints, switch_hints
from motiontune.cli.values import check_values
from motiontune.progress import say


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    positional: list[object]
    options: dict[str, object]
    json: bool


def parse_call(function: Callable[..., object], typed: Sequence[str]) -> Call:
    groups = grouped_arguments(function)
    arguments = [argument for group in groups.values() for argument in group]
    check_values(typed, arguments)
    # tyro shows the fields of each nested dataclass in a box, under the title "NAME options".
    boxes = [(title, _dataclass(group)) for title, group in groups.items() if title]
    try:
        parsed: object = tyro.cli(
            _dataclass(groups[""], *boxes),
            prog=f"motiontune {function.__name__.replace('_', '-')}",
            description=summary_of(function),
            args=typed,
            config=[OmitArgPrefixes],
        )
    except SystemExit:
        for hint in (*flag_hints(typed, arguments), *switch_hints(typed, arguments)):
            say(hint)
        raise
    values = dict(vars(parsed))
    for title, _ in boxes:
        values |= vars(values.pop(title))
    positional: list[object] = []
    for argument in arguments:
        if argument.form == "positional":
            positional.append(values.pop(argument.name))
        elif argument.form == "several":
            positional.extend(values.pop(argument.name))
    json = values.pop("json")
    return Call(function, positional, {k: v for k, v in values.items() if v is not None}, json)


def _dataclass(arguments: Sequence[Argument], *boxes: tuple[str, type]) -> type:
    return make_dataclass("Arguments", [*map(_field, arguments), *boxes], kw_only=True)


def _field(argument: Argument) -> tuple[str, Any, Any]:
    name, kind, default = argument.name, argument.kind, argument.default
    if argument.form == "setting":
        hint = "" if default is None else f"(default: {default})"
        described = arg(help=argument.sentence, help_behavior_hint=hint)
        return name, Annotated[kind | None, described, DisallowNone], field(default=None)

    hint = argument.shown_default and f"(default: {argument.shown_default})"
    hint = "(required)" if default is REQUIRED and argument.form != "several" else hint
    described = arg(help=argument.meaning, help_behavior_hint=hint)
    marks: list[object] = [described, FlagCreatePairsOff, DisallowNone]
    if argument.form == "several":
        kind = list[kind]  # type: ignore[valid-type]
    if argument.form != "flag":
        kind = Annotated[kind, Positional]
        marks.append(arg(metavar=name.upper()))
    return name, Annotated[kind, *marks], field() if default is REQUIRED else field(default=default)
