import pytest

from motiontune import InputError
from motiontune.cli.main import COMMANDS, function_of


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"demo", "world"}))
def test_an_input_inside_a_looping_link_is_refused_by_name(tmp_path, command):
    (tmp_path / "loop").symlink_to("loop")
    path = tmp_path / "loop/input"
    arguments = {"compare": [path, path], "edit": [path, "wave"], "generate": ["a block", path]}
    options = {} if command in ("edit", "generate", "rate", "score") else {"out": tmp_path / "out"}
    with pytest.raises(InputError, match="loop/input"):
        function_of(command)(*arguments.get(command, [path]), **options)
