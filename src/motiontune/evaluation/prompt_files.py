"""A user's file of prompts, in the forms that musubi-tuner and other trainers read."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from motiontune.data.layouts.json_tables import read_json_table
from motiontune.errors import InputError
from motiontune.files.storage import read_json, read_text
from motiontune.files.tables import column_name, possible_numbers, read_table
from motiontune.files.toml import read_toml

_MOST_BYTES = 4 * 2**20
_TEXTS = ("prompt", "caption", "text", "prompt_en")
_SPELLINGS = {
    "width": ("w",),
    "height": ("h",),
    "frames": ("f", "frame_count", "num_frames"),
    "seed": ("d",),
    "steps": ("s", "sample_steps", "num_inference_steps"),
    "guidance": ("l", "cfg", "cfg_scale"),
    "negative_prompt": ("n", "neg"),
}
"""musubi-tuner's `--g` and `guidance_scale` are for other models, and it ignores them for Wan."""
_SETTINGS = {key: name for name, others in _SPELLINGS.items() for key in (name, *others)}
_FLAG = re.compile(r"(?:^| )--([a-zA-Z][\w-]*)(?:[ =](?!--[a-zA-Z])|(?= |$))")
_LIST_MARK = re.compile(r"^(?:[-*•]|\d{1,4}[.)]) ")
_IMAGE = re.compile(r"@@(?=.*\.(?:png|jpe?g|webp)$)", re.IGNORECASE)
"""CogVideoX puts a first frame's path after `@@`."""
_DASH = re.compile(r" [–—](?=[whfdsl] \d|n )")
"""What a word processor makes of a flag's two hyphens."""
_MARKUP = re.compile(
    r"""\A\s*(\[\s*["{\n]|\{\s*["\\]|<[?!]|<html)|^\[+prompt[\].]|^\s*prompts?\s*(=\s*["'\[]|:$)""",
    re.MULTILINE,
)
"""Matches JSON, rich text, HTML, TOML or YAML in a file that should be plain lines."""


@dataclass(frozen=True)
class Prompt:
    text: str
    domain: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Its own `width`, `height`, `frames`, `seed`, `steps`, `guidance` or `negative_prompt`."""
    unused: tuple[str, ...] = ()
    """The flags and keys that motiontune cannot use, as the file spells them."""


def read_prompt_file(path: Path) -> list[Prompt]:
    match path.suffix.lower():
        case ".toml":
            return _of_document(read_toml(path), path)
        case ".json":
            return _of_document(read_json(path), path)
        case ".jsonl":
            rows = read_json_table(path, _TEXTS).rows
        case ".csv" | ".tsv":
            rows = read_table(path, [_TEXTS]).rows
        case _:
            return list(_of_lines(path))
    return _of_document([{k: v for k, v in row.cells.items() if v} for row in rows], path)


def one_line(text: str) -> str:
    """`text` as one line of valid Unicode, which a file's name may not be."""
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def _of_lines(path: Path) -> Iterator[Prompt]:
    """A prompt on each line. `#` begins a comment, and `# domain: NAME` heads a domain."""
    text = read_text(path, _MOST_BYTES).replace("\ufeff", "")  # Joined files hold several BOMs.
    lines = [one_line(line) for line in text.splitlines()]
    if path.suffix.lower() in (".yaml", ".yml") or _MARKUP.search("\n".join(lines)):
        raise InputError(
            f"{path} is not a plain list of prompts. Save it as text with a prompt on each line, "
            "or end its name in .json or .toml if it is one of those."
        )
    is_list = all(map(_LIST_MARK.match, filter(_is_prompt, lines)))
    domain = ""
    for number, line in enumerate(lines, start=1):
        if heading := re.fullmatch(r"(?i)#+ ?domain: ?(.*)", line):
            domain = heading[1]
        elif _is_prompt(line):
            words = _LIST_MARK.sub("", line) if is_list else line
            yield _prompt({"prompt": words, "domain": domain}, f"{path}, line {number}")


def _is_prompt(line: str) -> bool:
    """A blank line, a comment, and Markdown's fences and rules are not prompts."""
    return bool(line.strip("-=_* ")) and not line.startswith(("#", "```"))


def _of_document(document: Any, path: Path) -> list[Prompt]:
    """A list of lines or of objects, which may stand under `prompts` or finetrainers' `data`.

    In musubi-tuner's TOML, the list is `prompt.subset`, and all share the rest of `prompt`.
    """
    shared, items = dict[str, Any](), document
    if isinstance(document, dict):
        table = document["prompt"] if isinstance(document.get("prompt"), dict) else document
        key = next((key for key in ("subset", "prompts", "prompt", "data") if key in table), "")
        shared, items = {k: v for k, v in table.items() if k != key}, table.get(key)
    if not isinstance(items, list):
        raise InputError(
            f"{path} holds no list of prompts. In JSON, give a list. In TOML, give a "
            '[[prompt.subset]] with a prompt = "..." for each.'
        )
    records = (item if isinstance(item, dict) else {"prompt": item} for item in items)
    return [_prompt(shared | own, f"{path}, entry {n}") for n, own in enumerate(records, start=1)]


def _prompt(record: Mapping[str, Any], where: str) -> Prompt:
    """The prompt of one record. Flags at the end of its text override the record's keys."""
    fields = {column_name(key): value for key, value in record.items() if value is not None}
    given = next((fields.pop(key) for key in _TEXTS if key in fields), None)
    line = one_line(given) if isinstance(given, str) else ""
    text, *flags = _FLAG.split(_DASH.sub(" --", _IMAGE.sub(" --i ", line)))
    if not text:
        raise InputError(f"{where} has no prompt. Give it one, or remove it.")
    domain = one_line(str(fields.pop("domain", "")))
    fields |= {f"--{flag}": value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    settings, unused = {}, []
    for key, written in fields.items():
        name = _SETTINGS.get(column_name(key.removeprefix("--")))
        if name is None:
            unused.append(key)
        elif (value := _value(name, one_line(str(written)))) is None:
            unused.append(f"{key} {one_line(str(written))[:20]}".strip())
        else:
            settings[name] = value
    return Prompt(text.strip(), domain, settings, tuple(unused))


def _value(name: str, written: str) -> str | float | None:
    """None if it is not a valid value. As in musubi-tuner, words after a number are left out."""
    if name == "negative_prompt":
        return written
    number = written.partition(" ")[0].rstrip(",;")
    if name == "guidance":
        values = set(possible_numbers(number).values())
        return min(values) if len(values) == 1 and min(values) >= 0 else None
    whole = re.fullmatch(r"(\d{1,20})(\.0)?", number)
    return int(whole[1]) if whole else None
