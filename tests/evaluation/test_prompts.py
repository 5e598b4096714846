import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune import InputError
from motiontune.evaluation.comparison.table import Score, read_scores, write_scores
from motiontune.evaluation.prompt_files import Prompt
from motiontune.evaluation.prompts import distinct, read_suite


def read_prompts(source):
    return [prompt.text for prompt in read_suite(source)]


@pytest.mark.parametrize(("suite", "count"), [("paper", 5), ("motion", 24), ("builtin", 21)])
def test_each_suite_has_its_prompts(suite, count):
    assert len(set(read_prompts(suite))) == len(read_prompts(suite)) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_windows_saves_it(encoding, tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("# mine\r\n a café, at night \r\n\r\n#off\r\nrunner #1\r\n猫".encode(encoding))
    assert read_prompts(path) == ["a café, at night", "runner #1", "猫"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n# nothing\n", "0 prompts"),
        ("a.txt", b"x\n" * 1001, "1,001 prompts"),
        ("a.txt", "café".encode("cp1252"), "UTF-8"),
        ("a.txt", b"x\n--w 64", "line 2 has no prompt"),
        ("a.txt", b'[\n "x"\n]', "not a plain list"),
        ("a.txt", b"# mine\n[prompt]\nwidth = 64", "not a plain list"),
        ("a.txt", b"{\\rtf1 x}", "not a plain list"),
        ("a.yaml", b"- x", "not a plain list"),
        ("a.toml", b"[general]\nbatch_size = 1", "holds no list of prompts"),
        ("a.json", b'["x", {"seed": 1}]', "entry 2 has no prompt"),
    ],
)
def test_a_file_that_is_no_list_of_prompts_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)


LINE = "A cat walks. --w 832 --H 480 --f 25 --d 1 --s 20 --l 4.5 --n blurry, low-res"
KEYS = {"width": 832, "height": 480, "frame_count": 25, "seed": 1, "sample_steps": 20}
KEYS |= {"cfg_scale": 4.5, "negative_prompt": "blurry, low-res", "prompt": "A cat walks."}
TOML = [f"{key} = {value!r}" for key, value in KEYS.items()]
FILES = {
    "lines.txt": f"# prompt 1\n#off\n{LINE}",
    "typeset.txt": LINE.replace("--H", "--h").replace("--", "—"),
    "pasted.md": f"```\n1. {LINE}\n---\n```",
    "subsets.toml": "\n".join(["[prompt]", "seed = 7", *TOML[:3], "[[prompt.subset]]", *TOML[3:]]),
    "lines.json": json.dumps([LINE]),
    "objects.json": json.dumps([KEYS]),
    "wrapped.json": json.dumps({"data": [KEYS | {"image_path": None}]}),
    "objects.jsonl": json.dumps(KEYS),
    "table.csv": ";".join(KEYS) + "\n" + ";".join(map(str, KEYS.values())).replace("4.5", "4,5"),
}


@pytest.mark.parametrize("name", FILES)
def test_flags_and_keys_are_a_prompts_settings_and_not_its_text(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    own = {"width": 832, "height": 480, "frames": 25, "seed": 1, "steps": 20, "guidance": 4.5}
    own["negative_prompt"] = "blurry, low-res"
    assert read_suite(tmp_path / name) == [Prompt("A cat walks.", "", own)]


@pytest.mark.parametrize(
    ("line", "text", "unused"),
    [
        ("A cat --fs 3 --g 6 --tile --i my cat.png", "A cat", ("--fs", "--g", "--tile", "--i")),
        ("A cat --d -1 --w wide", "A cat", ("--d -1", "--w wide")),
        ("A cat@@images/cat.png", "A cat", ("--i",)),
        ("A cat -- a black one -- walks", "A cat -- a black one -- walks", ()),
        ("[zork] A {red|blue} cat", "[zork] A {red|blue} cat", ()),
    ],
)
def test_other_flags_are_set_aside_and_prose_is_kept(line, text, unused, tmp_path):
    (tmp_path / "a.txt").write_text(f"# domain: pets\n{line}")
    assert read_suite(tmp_path / "a.txt") == [Prompt(text, "pets", {}, unused)]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aA =\t'\",;\n(2)e\u0301é", max_size=6), min_size=1, max_size=8))
def test_distinct_names_come_back_from_a_table_as_they_went_in(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "scores.csv"
    rows = [Score("base", "0", name, "motion", 1.5) for name in distinct(texts)]
    write_scores(path, rows)
    assert read_scores(path).rows() == rows
