"""A command's arguments, read off its function's signature and docstring."""

import inspect
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import docstring_parser

from motiontune.settings import DEVICE_HELP, Settings
from motiontune.video import Video

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Any
    sentence: str
    default: object
    form: Literal["positional", "several", "flag", "setting"] = "flag"
    """A setting is passed on only if it was typed, so that its default hides no settings file."""

    @property
    def spelling(self) -> str:
        if self.form in ("positional", "several"):
            return f"{self.name.upper()}..." if self.form == "several" else self.name.upper()
        flag = self.name.replace("_", "-")
        return f"--no-{flag}" if self.default is True else f"--{flag}"

    @property
    def meaning(self) -> str:
        """The help text, which for a `--no-` flag says that it turns something off."""
        return f"Turns off: {self.sentence}" if self.default is True else self.sentence

    @property
    def shown_default(self) -> str:
        """The default as it would be typed. It is empty for a switch, or if there is none."""
        if isinstance(self.default, tuple | list):
            return " ".join(map(str, self.default))
        unsaid = self.default in (REQUIRED, None) or isinstance(self.default, bool)
        return "" if unsaid else str(self.default)


def summary_of(function: Callable[..., object]) -> str:
    return (docstring_parser.parse(inspect.getdoc(function) or "").description or "").strip()


def arguments_of(function: Callable[..., object]) -> list[Argument]:
    """Required parameters before `*` are positional, and the rest are flags.

    `**settings: Annotated[object, SomeSettings]` stands for a flag per field.
    """
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    sentences = {entry.arg_name: _one_line(entry.description) for entry in doc.params}
    sentences.setdefault("device", DEVICE_HELP)
    signature = inspect.signature(function, eval_str=True)
    returned = signature.return_annotation
    # A terminal cannot show a video, so a command that returns one needs --out.
    needs_file = isinstance(returned, type) and issubclass(returned, Video)

    found: list[Argument] = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            found += _settings(get_args(parameter.annotation)[1], signature.parameters)
            continue
        own = name, _typed_form(parameter.annotation), sentences.get(name, "")
        if parameter.kind is parameter.VAR_POSITIONAL:
            found.append(Argument(*own, REQUIRED, "several"))
        elif parameter.kind is not parameter.KEYWORD_ONLY and parameter.default is REQUIRED:
            found.append(Argument(*own, REQUIRED, "positional"))
        else:
            default = REQUIRED if needs_file and name == "out" else parameter.default
            found.append(Argument(*own, default))
    return [*found, Argument("json", bool, "Print the result as one JSON document.", False)]


def _settings(settings: type[Settings], parameters: Container[str]) -> Iterator[Argument]:
    """A parameter replaces the field of its name, and `seeds` replaces the field `seed`."""
    for name, info in settings.model_fields.items():
        if name not in parameters and f"{name}s" not in parameters:
            kind, sentence = _typed_form(info.annotation), _one_line(info.description)
            yield Argument(name, kind, sentence, info.default, "setting")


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
