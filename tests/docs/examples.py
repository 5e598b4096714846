"""The examples of a page, read from its Markdown, and the list of those that cannot run here."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs/reference.md"
"""It is generated, and its lines are synopses rather than examples."""
MANUAL = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {REFERENCE})]
EVIDENCE = [*sorted(ROOT.glob("recipes/**/README.md")), ROOT / "benchmarks/README.md"]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", *EVIDENCE]

CANNOT_RUN = {
    r"make (demo|test|lint)$|pip install ": "installs from the network",
    r"python3 -m venv |source \.venv/": "prepares the reader's shell",
    r"motiontune score .*--vbench": "needs a GPU",
    r"python .*benchmarks/": "a benchmark, which takes minutes",
    r"python (train_vae|encode_world|train_transformer|assemble)\.py": "a long recipe",
    r"python recipes/editing/(train_editors|measure|identifiability)\.py": "a long recipe",
    r"python recipes/motion/": "a long recipe",
    r"python recipes/study/scenes\.py": "a long recipe",
    r"python recipes/editing/omniedit\.py": "needs a large download",
}
"""How an example starts, and why it is only parsed. Every other example is run."""

_SHELL = ("", "sh", "bash")
_NO_EXAMPLE = ("mermaid", "math", "text", "bibtex")


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    """The first of its block."""
    language: str
    text: str
    """A whole block or, for the shell, one command."""

    @property
    def words(self):
        """Of a command, without its comment and the variables that are set before it."""
        return shlex.split(re.sub(r"^([A-Z_]+=\S+ +)+", "", self.text), comments=True)

    @property
    def excuse(self):
        """Its key in `CANNOT_RUN`, if it has one."""
        text = shlex.join(self.words) if self.language == "sh" else self.text
        return next((start for start in CANNOT_RUN if re.match(start, text)), None)

    def __str__(self):
        return f"{self.page}:{self.line}: {self.text}"


def name_of(page):
    """Its path from the repository's root, since several pages are called README.md."""
    return os.path.relpath(page, ROOT)


def examples_of(page):
    """Every block of code, and every whole command in a sentence or a table, in order."""
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        for language, text in _code_in(token):
            yield Example(name_of(page), token.map[0] + 1, language, text)


def _code_in(token):
    language, text = token.info.strip(), token.content
    if token.type == "inline":
        spans = [child.content for child in token.children if child.type == "code_inline"]
        # A sentence often names a command and a flag or two. One that has --out, or stands alone
        # in a cell, is meant to be typed.
        whole = [span for span in spans if " --out " in span or text == f"`{span}`"]
        return [("sh", span) for span in whole if re.match(r"motiontune [a-z-]+ (?!--help)", span)]
    is_equation = not language and " = " in text and "motiontune" not in text
    if token.type not in ("fence", "code_block") or language in _NO_EXAMPLE or is_equation:
        return []
    if language not in _SHELL:
        return [(language, text)]
    lines = map(str.strip, text.replace("\\\n", " ").splitlines())
    return [("sh", line) for line in lines if line and not line.startswith("#")]


def pages_with_examples(*, studies):
    """Those that run a study take half of the time, and so have a test file of their own."""
    texts = {page: [example.text for example in examples_of(page)] for page in PAGES}
    return [
        pytest.param(page, id=name_of(page))
        for page, shown in texts.items()
        if shown and any(text.startswith("motiontune study") for text in shown) == studies
    ]
