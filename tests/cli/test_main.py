import json
import re
import subprocess
import sys

import pytest

import motiontune
from motiontune.cli.arguments import arguments_of
from motiontune.cli.main import COMMANDS, function_of, run


def test_no_help_imports_torch():
    program = f"""
import contextlib, sys
from motiontune.cli.main import run
for command in {[[], *([name] for name in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        run([*command, "--help"])
    assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage:") == len(COMMANDS) + 1


def test_json_is_one_document_on_stdout_with_progress_on_stderr(world_clips, tmp_path, capsys):
    (tmp_path / "a.toml").write_text("rank = 4\nbuckets = false\nsteps = 9")
    arguments = ["--out", str(tmp_path / "run"), "--config", str(tmp_path / "a.toml")]
    assert run(["train", str(world_clips), *arguments, "--steps", "7", "--dry-run", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["settings"].items() >= {"rank": 4, "buckets": False, "steps": 7}.items()
    assert "miniature" in err and "--model Wan-AI/" in err


def test_generate_writes_the_video_that_the_function_returns(wan21, tmp_path, capsys):
    out = tmp_path / "new folder" / "a.mp4"
    assert run(["generate", "a block", "--model", str(wan21), "--out", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["frames"] == 9
    assert motiontune.read_video(out).frames.shape == (9, 64, 64, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'?"),
        (["train", "nowhere", "--out", "run"], "nowhere"),
        (["generate", "a", "--out", "a.gif"], ".mp4"),
        (["generate", "a", "--out", "a.mp4", "--seed", "-1"], "seed"),
        (["generate", "a", "--out", "a.mp4", "--strength", "0.5"], "--run"),
        (["generate", "a", "--out", "a.mp4", "--run", "b", "--strength", "nan"], "strength"),
        (["export", ".", "--out", "a.safetensors"], "not a run"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(arguments) == 2
    out, err = capsys.readouterr()
    assert message in err and not out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [["generate", "a"], ["train", "a", "--out", "b", "--rnak", "4"]]
)
def test_a_missing_or_unknown_flag_exits_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        run(arguments)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("motiontune tr", ["train", "train-editor"]),
        ("motiontune train clips --no-b", ["--no-buckets"]),
        ("motiontune train-editor pairs --anch", ["--anchor-steps"]),
        ("motiontune edit --fr", ["--frozen"]),
        ("motiontune edit cl", []),
        ("motiontune nothing --", []),
    ],
)
def test_the_shell_is_offered_commands_then_flags_and_else_files(
    line, offered, monkeypatch, capsys
):
    monkeypatch.setenv("COMP_LINE", f"{line} --later")
    monkeypatch.setenv("COMP_POINT", str(len(line)))
    assert run(["--complete", "motiontune", "", ""]) == 0
    assert capsys.readouterr().out.split() == offered


@pytest.mark.parametrize(
    ("arguments", "hints"),
    [
        (["train", "a", "--output_dir", "b", "--network_dim=32"], ["--out", "--rank"]),
        (["train", "a", "--out", "b", "--batchsize", "4", "--no-buckets"], ["--batch-size"]),
        (["generate", "a", "--out", "a.mp4", "--lora", "b", "--network_dim", "4"], ["--run"]),
    ],
)
def test_a_flag_of_another_trainer_or_a_typo_is_answered_with_ours(arguments, hints, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(arguments)
    assert re.findall(r"^For \S+, try ([\w-]+)", capsys.readouterr().err, re.MULTILINE) == hints


def test_the_help_of_a_flag_that_turns_something_off_says_so(capsys):
    with pytest.raises(SystemExit, match="0"):
        run(["check", "--help"])
    assert re.search(r"--no-buckets\s+Turns off: Keep", capsys.readouterr().out)


@pytest.mark.parametrize("command", ["train", "study", "train-editor"])
def test_help_shows_the_common_flags_first_and_every_other_in_a_group(command, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit, match="0"):
        run([command, "--help"])
    _, common, *groups = re.split(r"(?m)^\W*(?=(?:\w+ )?options\W*$)", capsys.readouterr().out)
    first, later = (
        re.findall(r"(?m)^\W{2}(--\w[\w-]*)", text) for text in (common, "".join(groups))
    )
    assert first[:2] == ["--out", "--model"] and "--lr" in first and len(first) <= 12
    assert any("Memory options" in group and "--device" in group for group in groups)
    flags = {f"--{each.name.replace('_', '-')}" for each in arguments_of(function_of(command))[1:]}
    assert flags <= {*first, *later}


def test_every_device_flag_has_the_same_help_which_names_the_variable():
    functions = (getattr(motiontune, name.replace("-", "_")) for name in COMMANDS)
    [sentence] = {a.sentence for f in functions for a in arguments_of(f) if a.name == "device"}
    assert "MOTIONTUNE_DEVICE" in sentence
