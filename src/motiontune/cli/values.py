"""Refusing a flag's bad value in plain words, since the parser's message names Python types."""

import reprlib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from motiontune.cli.arguments import Argument
from motiontune.errors import InputError
from motiontune.settings import MOST_DIGITS, TOO_LONG, suggest

_NUMBERS = {int: "whole number", float: "number"}
_EXAMPLES = {int: ("20", "0 1 2"), float: ("0.5 or 1e-4", "0.5 1 1.5")}


def check_values(typed: Sequence[str], arguments: Sequence[Argument]) -> None:
    for argument, value in _values(typed, arguments):
        kind, several = _element(argument.kind)
        fault = f"{argument.spelling} cannot be {reprlib.repr(value)}."
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise InputError(f"{fault} {suggest(value, get_args(kind))}")
        if kind is int and value.lstrip("+-").isdecimal() and len(value) > MOST_DIGITS + 1:
            raise InputError(f"{argument.spelling} {TOO_LONG}")
        if kind in _NUMBERS:
            try:
                kind(value)
            except ValueError as error:
                noun = _NUMBERS[kind]
                wanted = f"{noun}s with spaces between them" if several else f"a {noun}"
                example = _EXAMPLES[kind][several]
                raise InputError(f"{fault} Give {wanted}, such as {example}.") from error


def _values(typed: Sequence[str], arguments: Sequence[Argument]) -> Iterator[tuple[Argument, str]]:
    """Each value that follows a known flag."""
    flags = {each.spelling: each for each in arguments if each.spelling.startswith("--")}
    words = list(takewhile(lambda word: word != "--", typed))
    for place, word in enumerate(words):
        flag, equals, attached = word.partition("=")
        if argument := flags.get(flag.replace("_", "-")):
            later = takewhile(lambda word: not word.startswith("--"), words[place + 1 :])
            given = [attached] if equals else list(later)
            several = _element(argument.kind)[1]
            yield from ((argument, value) for value in (given if several else given[:1]))


def _element(kind: Any) -> tuple[Any, bool]:
    """The type of one value, and whether the flag takes several."""
    if NoneType in get_args(kind):
        kind = get_args(kind)[0]
    several = get_origin(kind) in (list, tuple, Sequence)
    return get_args(kind)[0] if several else kind, several
