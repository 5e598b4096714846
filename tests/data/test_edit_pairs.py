import json
import subprocess
import sys

import numpy as np
import pytest

import motiontune
from motiontune.data.pairs import read_pairs
from motiontune.data.windows import WindowRequest
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.geometry import Geometry
from motiontune.simulator.clips import draw_pair

ROW = {"source": "a.mp4", "target": "b.mp4", "instruction": "go"}


@pytest.fixture
def read(tmp_path):
    """Read the folder clips/, with these rows as its manifest."""

    def make(*rows, path="clips", **changes):
        if rows:
            (tmp_path / "clips/pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
        request = {"fps": 16, "max_frames": 17, "frames": None, "size": (32, 32)} | changes
        request = WindowRequest(Geometry(), **request)
        return read_pairs(tmp_path / path, request, Cache(tmp_path / "cache"))

    return make


def test_the_worlds_pairs_are_read_whole(read, tmp_path):
    motiontune.world(out=tmp_path / "clips", pairs=2, seed=4)
    pairs = read(size=(64, 64))
    assert len({pair.name for pair in pairs}) == 2
    truth = draw_pair(4, 1)
    assert (pairs[1].instruction, pairs[1].prompt) == (truth.instruction, None)
    for role in "source", "target", "demo":
        window = getattr(pairs[1], role)
        assert window.fps == 8
        assert np.abs(window.read() - getattr(truth, role).frames.astype(int)).mean() < 3


def test_consecutive_ranges_of_one_video_are_spanned_and_scanned_once(read, add_clip, opened):
    add_clip("a.mp4", [64])
    times = {"source_end": 1.5, "target_start": 1.5, "demo_start": 1, "demo_end": 1.625}
    [pair] = read({**ROW, "target": "a.mp4", "demo": "a.mp4", "prompt": " it  goes", **times})
    assert (len(opened), pair.prompt) == (1, "it goes")
    ends = [(w.frames, w.indices[0], w.indices[-1]) for w in (pair.source, pair.target, pair.demo)]
    assert ends == [(17, 0, 23), (17, 24, 63), (9, 16, 25)]
    assert set(np.diff(pair.target.indices)) == {2, 3}
    assert pair.target.fps == pytest.approx(16 * 16 / 39)


def test_source_and_target_get_one_length_and_size(read, add_clip):
    add_clip("a.mp4", [30], fps=48, size=(32, 64))
    add_clip("b.mp4", [14], size=(64, 32))
    [pair] = read(ROW)
    assert (pair.source.frames, pair.source.indices[-1]) == (9, 29)
    assert pair.source.read().shape == pair.target.read().shape
    [pair] = read(ROW, frames=13)
    assert len(set(pair.source.indices)) == len(set(pair.target.indices)) == 13


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pairs.csv", "Source;Target;Instruction;Source Start\nA.mp4;.\\b.mp4;go;0,25\n"),
        ("pairs.json", json.dumps({"data": [{**ROW, "source_start": 0.25}]})),
    ],
)
def test_tables_and_json_lists_are_read(read, add_clip, name, text):
    add_clip("a.mp4", [13])
    add_clip("b.mp4", seed=1).with_name(name).write_text(text)
    [pair] = read(path=f"clips/{name}")
    assert (pair.source.indices, pair.demo) == (tuple(range(4, 13)), None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"target": "gone.mp4"}, "gone.mp4 does not exist"),
        ({"demo": "a.txt"}, "a.txt"),
        ({"instruction": " "}, "no instruction"),
        ({"source": None}, "no source"),
        ({"target": "a.mp4"}, "the same frames"),
        ({"source_start": 9}, "0 of the 5 frames"),
        ({"target_start": 1, "target_end": 0}, "start < end"),
        ({"source_end": "soon"}, "not a finite number"),
        ({"target": "cut.mp4"}, "cut at 0.56 s"),
    ],
)
def test_an_unusable_row_is_named_and_skipped(read, add_clip, capsys, change, reason):
    for seed, (name, shots) in enumerate({"a": [9], "b": [9], "cut": [9, 9]}.items()):
        add_clip(f"{name}.mp4", shots, seed=seed)
    assert [pair.name for pair in read(ROW, ROW | change)] == ["a.mp4 (entry 1)"]
    said = capsys.readouterr().err
    assert "entry 2" in said
    assert reason in said
    with pytest.raises(InputError, match=f"(?s)no usable pair.*{reason}"):
        read(ROW | change)


def test_what_is_no_manifest_of_pairs_is_refused(read, add_clip):
    add_clip("a.mp4")
    for path in "clips", "clips/a.mp4", "nowhere":
        with pytest.raises(InputError, match="no manifest of pairs"):
            read(path=path)
    with pytest.raises(InputError, match="no field named source"):
        read({"video": "a.mp4", "prompt": "it slides"})


def test_reading_pairs_needs_no_torch():
    code = "import sys, motiontune.data.pairs; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
