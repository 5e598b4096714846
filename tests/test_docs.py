"""What the manual mentions exists. The tests in docs/ run its examples."""

import pkgutil
import re
import runpy
import tomllib

import pytest

from motiontune.cli.arguments import arguments_of
from motiontune.cli.main import COMMANDS, function_of

from .docs.examples import MANUAL, PAGES, REFERENCE, ROOT, name_of

PACKAGE = ROOT / "src/motiontune"
GENERATED = "recipes/study/clips"

each_page = pytest.mark.parametrize("page", [*PAGES, REFERENCE], ids=name_of)


@pytest.fixture(scope="module")
def source():
    return "\n".join(file.read_text() for file in PACKAGE.rglob("*.py"))


def test_the_reference_is_what_the_code_generates():
    recipe = runpy.run_path(str(ROOT / "recipes/write_reference.py"))
    assert recipe["PAGE"].read_text() == recipe["reference"](), "run recipes/write_reference.py"


def test_the_hand_written_manual_has_at_most_15000_words():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 15_000


def test_the_readme_links_to_every_page_of_the_manual():
    readme = (ROOT / "README.md").read_text()
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


@each_page
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


@each_page
def test_source_paths_exist(page):
    """They start from the root, the package or the recipes, or are a module's bare name."""
    trees = "src", "tests", "recipes", "benchmarks", "examples"
    folders = {*trees, *(each.name for each in PACKAGE.iterdir() if each.is_dir())}
    modules = {file.name for tree in trees for file in (ROOT / tree).rglob("*.py")}
    for code in re.findall(r"`+([^`]+)`+|^    (.*)", page.read_text(), re.M):
        for path in re.findall(r"(?<![\w./-])\w[\w./-]*[\w/]", "".join(code)):
            first, slash, _ = path.partition("/")
            if not slash:
                assert not path.endswith(".py") or path in modules, path
            elif (first in folders or path.endswith(".py")) and not path.startswith(GENERATED):
                assert any((home / path).exists() for home in (ROOT, PACKAGE, ROOT / "recipes")), (
                    path
                )


@each_page
def test_dotted_names_exist(page, source):
    for name in re.findall(
        r"(?<![\w./-])(?:motiontune|torch|diffusers)(?:\.\w+)+", page.read_text()
    ):
        if f'"{name}"' not in source:  # the name of a file, or of a group of entry points
            pkgutil.resolve_name(name)


@each_page
def test_a_command_in_a_sentence_has_the_flags_that_it_is_given(page):
    for command, rest in re.findall(r"`motiontune ([a-z][a-z-]*)([^`]*)`", page.read_text()):
        assert command in COMMANDS
        names = {each.name.replace("_", "-") for each in arguments_of(function_of(command))}
        assert set(re.findall(r" --(?:no-)?([\w-]+)", rest)) <= {*names, "help"}


def test_the_architecture_names_what_each_file_defines():
    text = (ROOT / "docs/architecture.md").read_text()
    places = re.findall(r"`(\w+)` in `([\w/]+\.py)`", text)
    assert places
    for name, file in places:
        assert re.search(rf"\b(def|class) {name}\b", (PACKAGE / file).read_text()), (name, file)


def test_the_diagram_has_the_layers_that_are_enforced_in_their_order():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    enforced = project["tool"]["importlinter"]["contracts"][0]["layers"]
    drawn = re.findall("<b>(.*?)</b>", (ROOT / "docs/architecture.md").read_text())
    assert ", ".join(drawn).split(", ") == " | ".join(enforced).split(" | ")
