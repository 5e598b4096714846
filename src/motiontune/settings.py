"""Frozen, strict settings, whose errors name the nearest valid key or value."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from motiontune.errors import InputError

MAX_SEED = 2**63 - 1
MOST_DIGITS = 19
"""The most digits that a whole number may have. The largest seed has this many."""
TOO_LONG = f"holds a number of more than {MOST_DIGITS} digits. Give a smaller one."

PathText = Annotated[str | None, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
"""A setting that is a path or a name. Python callers may give a `Path`."""

DEVICE_HELP = (
    "Where models run: cuda, cuda:1, mps or cpu. By default $MOTIONTUNE_DEVICE, or else the "
    "accelerator, if there is one."
)
DeviceName = Annotated[str | None, Field(description=DEVICE_HELP)]


class Settings(BaseModel):
    """The sentence under each field is its `--help` text."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, object], source: object = None) -> Self:
        """Check `values`, whose keys may be spelled as flags are. `source` is their file."""
        refuse_huge_numbers(values, source)
        try:
            return cls.model_validate({key.replace("-", "_"): v for key, v in values.items()})
        except ValidationError as error:
            faults = " ".join(dict.fromkeys(cls._describe(fault) for fault in error.errors()))
            raise InputError(f"{source}: {faults}" if source else faults) from error

    @classmethod
    def _describe(cls, fault: Mapping[str, Any]) -> str:
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            if isinstance(fault["input"], dict):
                return f"There is no section [{name}]. Put its settings at the top of the file."
            return f"There is no setting {name!r}. {suggest(name, cls.model_fields)}"
        if fault["type"] == "missing":
            return f"The setting {name} is missing."
        rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"{name} cannot be {fault['input']!r}: {rule}." if name else f"{rule}."


def refuse_huge_numbers(values: Mapping[str, object], source: object = None) -> None:
    """Past some size, Python can neither print a whole number nor turn it into a float."""

    def is_huge(value: object) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(is_huge, value.values() if isinstance(value, dict) else value))
        return isinstance(value, int) and abs(value) >= 10**MOST_DIGITS

    for name, value in values.items():
        if is_huge(value):
            raise InputError(f"{source}: {name} {TOO_LONG}" if source else f"{name} {TOO_LONG}")


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else all of them."""
    valid = list(valid)
    initials = "".join(word[:1] for word in name.lower().split("_"))  # learning_rate is lr.
    nearest = [initials] if initials in valid else get_close_matches(name.lower(), valid, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."


def choose(kind: str, name: str, valid: Iterable[str]) -> str:
    """`name`, if it is a valid name for a `kind` of thing, such as "metric"."""
    valid = list(valid)
    if name not in valid:
        raise InputError(f"There is no {kind} {name!r}. {suggest(name, valid)}")
    return name
