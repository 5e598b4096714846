"""The manual agrees with the code."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from motiontune.cli.calls import parse_call
from motiontune.cli.main import COMMANDS, function_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [page for page in PAGES if page.name != "reference.md"]


def commands(page):
    text = page.read_text().replace("\\\n", " ")
    lines = re.findall(r"^ *(?:torchrun .*-m )?motiontune ([a-z-]+ .*)$", text, re.M)
    typed = [shlex.split(line, comments=True) for line in lines if line.split()[0] in COMMANDS]
    return [parse_call(function_of(name), arguments) for name, *arguments in typed]


def test_the_reference_is_what_the_code_generates():
    recipe = runpy.run_path(str(ROOT / "recipes/write_reference.py"))
    assert recipe["PAGE"].read_text() == recipe["reference"](), "run recipes/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_commands_parse_and_the_scripts_and_settings_shown_exist(page):
    commands(page)
    text = page.read_text()
    for script in re.findall(r"\b((?:recipes|benchmarks|examples|tests)/[\w/.-]+\.\w+)", text):
        assert (ROOT / script).exists(), script
    for settings in re.findall(r"```toml\n(.*?)```", text, re.S):
        tomllib.loads(settings)
