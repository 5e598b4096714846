"""A page with a wrong example fails."""

import pytest

from .examples import examples_of

WRONG = {
    "a flag": ("    motiontune world --out a --clip-count 1", "^2$"),
    "a value that is then lowered": ("    motiontune generate a --frames 82 --out a.mp4", "with 2"),
    "an input": ("Try `motiontune export nowhere --out a.safetensors`.", "exited with 2"),
    "an output": ("    motiontune world --out a --clips 1  # writes a/b.mp4", "b.mp4 was not"),
    "an import": ('```python\nmotiontune.score("videos")\n```', "not defined"),
    "a setting": ("```toml\nrnak = 16\n```", "exited with 2"),
    "a row": ("```csv\nvideo,prompt\na.mp4,a block\nb.mp4,\n```", "a row was skipped"),
    "a program": ("```sh\nls\n```", "CANNOT_RUN"),
    "a language": ("```yaml\nrank: 16\n```", "CANNOT_RUN"),
}


@pytest.mark.parametrize(("text", "message"), WRONG.values(), ids=WRONG)
def test_a_mistake_is_found_in(text, message, follow, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(
        (AssertionError, NameError, SystemExit, pytest.fail.Exception), match=message
    ):
        follow(tmp_path / "page.md")


def test_examples_are_found_wherever_markdown_puts_code(tmp_path):
    (tmp_path / "page.md").write_text(
        "`motiontune train --steps N` is a mention.\n\n    z = x + y\n\n"
        "| Command |\n|---|\n| `motiontune rate a` |\n\n"
        "- In a list:\n\n  ```sh\n  # a remark\n  A=1 motiontune rate \\\n    b  # another\n  ```\n"
    )
    found = [example.words for example in examples_of(tmp_path / "page.md")]
    assert found == [["motiontune", "rate", "a"], ["motiontune", "rate", "b"]]
