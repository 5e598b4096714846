"""A command's arguments, read off its function's signature and docstring."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import docstring_parser
import tyro
from tyro.conf import Positional, arg

from motiontune.settings import Settings
from motiontune.video import Video

_Field = tuple[str, Any, Any]
_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    positional: list[object]
    options: dict[str, object]
    json: bool


def parse_call(function: Callable[..., object], arguments: Sequence[str]) -> Call:
    """Required parameters before `*` are positional, and the rest are flags.

    `**settings: Annotated[object, SomeSettings]` stands for a flag per field. Only those that the
    user typed are passed on, so that they override a settings file and nothing else does.
    """
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    sentences = {entry.arg_name: _one_line(entry.description) for entry in doc.params}
    signature = inspect.signature(function, eval_str=True)
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY) if p.default is not p.empty else p
        for p in signature.parameters.values()
    ]
    returned = signature.return_annotation
    if isinstance(returned, type) and issubclass(returned, Video):  # a terminal needs it in a file
        parameters = [p.replace(default=p.empty) if p.name == "out" else p for p in parameters]

    fields: list[_Field] = []
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            own = {parameter.name for parameter in parameters}
            settings = get_args(parameter.annotation)[1]
            fields += [entry for entry in _settings_fields(settings) if entry[0] not in own]
        else:
            fields.append(_parameter_field(parameter, sentences.get(parameter.name)))
    json_help = arg(help="Print the result as one JSON document.", help_behavior_hint="")
    fields.append(("json", Annotated[bool, json_help, *_STYLE], field(default=False)))

    parsed: object = tyro.cli(
        make_dataclass("Arguments", fields, kw_only=True),
        prog=f"motiontune {function.__name__.replace('_', '-')}",
        description=doc.description,
        args=arguments,
    )
    values = dict(vars(parsed))
    positional: list[object] = []
    for parameter in parameters:
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            positional.append(values.pop(parameter.name))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            positional.extend(values.pop(parameter.name))
    json = values.pop("json")
    return Call(function, positional, {k: v for k, v in values.items() if v is not None}, json)


def _parameter_field(parameter: inspect.Parameter, sentence: str | None) -> _Field:
    kind, default = _typed_form(parameter.annotation), parameter.default
    marks = [arg(help=sentence, help_behavior_hint="" if default is None else None), *_STYLE]
    if parameter.kind is parameter.VAR_POSITIONAL:
        kind = list[kind]  # type: ignore[valid-type]
    if parameter.kind is not parameter.KEYWORD_ONLY:
        kind = Annotated[kind, Positional]
        marks.append(arg(metavar=parameter.name.upper()))
    declared = field() if default is parameter.empty else field(default=default)
    return parameter.name, Annotated[kind, *marks], declared


def _settings_fields(settings: type[Settings]) -> Iterator[_Field]:
    for name, info in settings.model_fields.items():
        kind: Any = _typed_form(info.annotation)
        hint = "" if info.default is None else f"(default: {info.default})"
        sentence = _one_line(info.description)
        marks = arg(help=sentence, help_behavior_hint=hint), tyro.conf.DisallowNone
        yield name, Annotated[kind | None, *marks], field(default=None)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _typed_form(annotation: Any) -> Any:
    """Of the types that Python callers may pass, the one that is typed on a command line."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    members = get_args(annotation)
    # Paths stay text: a hub name or a word such as "base" may stand in their place.
    kind = str if Path in members else members[0]
    return kind | None if NoneType in members else kind
