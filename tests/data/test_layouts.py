import json
import os
import socket
import sys

import numpy as np
import pytest

from motiontune.data.layouts.folders import find_entries, name_within
from motiontune.errors import InputError

CLIPS = [("videos/a.mp4", "A ball, rolling."), ("videos/é b.MOV", "Une porte s'ouvre; 门")]


def records(path, caption, **more):
    return [{path: name, caption: text, **more} for name, text in CLIPS]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(header, delimiter=","):
    return header + "".join(f'\n{name}{delimiter}"{text}"' for name, text in CLIPS)


NAMES, CAPTIONS = ("\n".join(column) + "\n" for column in zip(*CLIPS, strict=True))
LAYOUTS = {
    "caption files": {"videos/a.txt": CLIPS[0][1] + "\n", "videos/é b.TXT": CLIPS[1][1]},
    "musubi-tuner": {"set.jsonl": lines(records("video_path", "caption"))},
    "DiffSynth-Studio": {"metadata.csv": table("video,prompt")},
    "diffusion-pipe": {"captions.json": json.dumps({name: [text] for name, text in CLIPS})},
    "finetrainers": {"videos.txt": NAMES, "prompts.txt": CAPTIONS},
    "CogVideoX": {"video.txt": NAMES + "\n\n", "caption.txt": CAPTIONS.replace("\n", "\n \n")},
    "VideoX-Fun": {"train.json": json.dumps(records("file_path", "text", type="video"), indent=1)},
    "Hugging Face lines": {"metadata.jsonl": lines(records("file_name", "story", width=64))},
    "Hugging Face table": {"metadata.csv": table("file_name,text")},
    "older DiffSynth-Studio": {"metadata.csv": table("file_name,text").replace("videos/", "")},
    "LTX-Video": {"dataset.json": json.dumps(records("media_path", "caption"))},
    "Open-Sora-Plan": {
        "videos2caption.json": json.dumps(
            [{"path": name, "cap": [text], "display_aspect_ratio": "16:9"} for name, text in CLIPS]
        )
    },
    "a Windows spreadsheet": {"Metadata.CSV": table("Video;PROMPT", ";").replace("s/", "S\\")},
    "two formats of one set": {
        "metadata.csv": table("video,prompt"),
        "metadata.jsonl": lines(records("video", "prompt")),
    },
}


@pytest.fixture
def folder(tmp_path):
    def make(files, encoding="utf-8", newline="\n"):
        for name, text in ({name: "" for name, _ in CLIPS} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding, newline=newline)
        return tmp_path

    return make


def found(clips):
    return [(name_within(clips, entry.path), entry.caption) for entry in find_entries(clips)[0]]


@pytest.mark.parametrize(
    "saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_trainers_layout_loads_as_a_folder_and_by_its_manifest(folder, layout, saved):
    root = folder(LAYOUTS[layout], *saved)
    assert found(root) == CLIPS
    assert find_entries(root)[1] == []
    for name in LAYOUTS[layout]:
        assert "/" in name or found(root / name) == CLIPS


def test_paths_may_be_absolute_or_from_the_working_directory(folder, monkeypatch, tmp_path):
    rows = [{"video_path": path, "caption": "x"} for path in (f"{tmp_path}/{CLIPS[0][0]}", "a.mp4")]
    root = folder({"lists/set.jsonl": lines(rows)})
    monkeypatch.chdir(root / "videos")
    entries, _ = find_entries(root / "lists/set.jsonl")
    assert [entry.path.resolve() for entry in entries] == [root / CLIPS[0][0]] * 2


def test_a_name_matches_whichever_way_its_accents_are_stored(folder):
    root = folder({"u\u0308.mp4": "", "metadata.csv": "video,prompt\nü.mp4,x"})
    assert found(root)[0] == ("u\u0308.mp4", "x")


def test_each_caption_in_a_list_is_an_entry_and_unlisted_videos_are_named(folder):
    entries, _ = find_entries(folder({"videos/captions.json": '{"a.mp4": ["one", "two"]}'}))
    assert [entry.caption for entry in entries] == ["one", "two", ""]
    assert "No caption" in entries[2].uncaptioned


def test_a_row_may_give_domain_start_and_end(folder):
    rows = "video;prompt;Domain;Start;End\n" + "".join(
        f"videos/a.mp4;x;{rest}\n" for rest in ("Toys;0,5;1,125", "toys;;2", "toys;1", "")
    )
    entries, _ = find_entries(folder({"m.csv": rows}) / "m.csv")
    assert [(entry.domain, entry.start, entry.end) for entry in entries] == [
        ("toys", 0.5, 1.125),
        ("toys", None, 2),
        ("toys", 1, None),
        ("videos", None, None),
    ]


def test_a_picture_or_a_folder_of_frames_is_a_clip_only_with_a_caption(folder):
    captions = {"photo.txt": "photo", "run.txt": "frames", "videos/a.txt": "video"}
    pictures = ["photo.jpg", "run/1.png", "run/2.png", "videos/a.jpg", "logo.png"]
    root = folder(captions | dict.fromkeys(pictures, ""))
    assert found(root)[:3] == [("photo.jpg", "photo"), ("run", "frames"), ("videos/a.mp4", "video")]
    assert find_entries(root)[1] == [root / "logo.png", root / "videos/a.jpg"]


@pytest.mark.parametrize(
    ("files", "shares"),
    [
        ({}, True),
        ({"videos/default.mov": ""}, False),
        ({"videos/Default.PNG": ""}, False),
        ({"videos/default/1.png": ""}, False),
        ({"videos/default/b.mp4": ""}, True),
        ({"metadata.csv": "video,caption\nvideo/aa.mp4,typo"}, False),
        ({"lists/metadata.csv": "video,caption\n../videos/aa.mp4,typo"}, False),
        ({"metadata.csv": "video,caption\nvideos/a.mp4,\nvideos/é b.MOV,x"}, False),
        ({"labels.csv": table("video,label"), "c.mp4": "", "c.txt": "its own"}, False),
        ({"metadata.csv": "video,start\nvideos/a.mp4,1"}, True),
        ({"other/metadata.csv": "video,caption\nc.mp4,x", "other/c.mp4": ""}, True),
        ({"config.json": '{"camera": "left"}', "broken.json": "{"}, True),
    ],
)
def test_a_default_caption_stands_in_for_no_table_and_is_no_other_clips(folder, files, shares):
    root = folder(files | {"videos/default.txt": "a wave"})
    [entry] = [entry for entry in find_entries(root)[0] if entry.path == root / "videos/a.mp4"]
    assert (entry.caption, bool(entry.uncaptioned)) == (("a wave", False) if shares else ("", True))


def test_caption_files_and_other_tables_are_not_taken_for_manifests(folder):
    clips = {"video.mp4": "", "video.txt": "one", "prompt.mp4": "", "prompt.txt": "two"}
    root = folder(clips | {"scores.csv": table("video,verdict"), "config.json": "{"})
    assert found(root)[:2] == [("prompt.mp4", "two"), ("video.mp4", "one")]


def test_a_table_under_another_name_is_not_guessed_at_nor_dropped_in_silence(capsys, folder):
    root = folder({"scores.csv": table("video,verdict"), "train.json": "[{},]"})
    assert [caption for _, caption in found(root)] == ["", ""]
    assert "train.json is not valid JSON at line" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \r\n\xef\xbb\xbf", "a.txt is empty"),
        ("café".encode("cp1252"), "a.txt is not valid text. Save it as UTF-8"),
        (b"x" * 70_000, "over the limit"),
    ],
    ids=["empty", "legacy", "huge"],
)
def test_a_bad_caption_costs_only_its_own_clip(folder, content, message):
    root = folder(LAYOUTS["caption files"])
    (root / "videos/a.txt").write_bytes(content)
    bad, good = find_entries(root)[0]
    assert message in bad.uncaptioned and good.caption == CLIPS[1][1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"videos.txt": NAMES, "prompts.txt": "one"}, "2 videos, but .* has 1 prompt\\."),
        ({"metadata.csv": "video,prompt\nvideos/a.mp4,red, round"}, "line 2.*more cells"),
        ({"metadata.csv": "video,prompt\n"}, "lists no clips"),
        ({"metadata.csv": "video,colour,story\na.mp4,red,it rolls"}, "colour, story could be"),
        ({"metadata.csv": "video,prompt,start,end\na.mp4,x,2,1"}, "line 2.*start < end"),
        ({"metadata.csv": "video,prompt,start\na.mp4,x,soon"}, "line 2.*not a finite number"),
        ({"metadata.csv": "video,prompt\na.mp4," + "x" * 70_000}, "caption is over the limit"),
        ({"metadata.jsonl": '{"video": "a.mp4"}\n{"video": }'}, "line 2"),
        ({"metadata.jsonl": r'{"video": "videos\new.mp4"}'}, "backslash"),
        ({"metadata.jsonl": '{"clip": "a.mp4", "caption": "x"}'}, "no field named video_path"),
        ({"captions.json": '{"a.mp4": ["x"], "a.mp4": ["y"]}'}, "given twice"),
        ({"captions.json": "[" * 100_000}, "too many brackets"),
        ({"metadata.jsonl": f'{{"video": "a.mp4", "end": {"9" * 5000}}}'}, "thousands of digits"),
        (LAYOUTS["DiffSynth-Studio"] | {"captions.json": '{"videos/a.mp4": "x"}'}, "differently"),
    ],
)
def test_a_broken_or_ambiguous_manifest_is_refused_with_its_cause(folder, files, message):
    with pytest.raises(InputError, match=message):
        find_entries(folder(files))


def test_a_manifest_cannot_open_the_network(folder, plan):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"127.0.0.1:{server.getsockname()[1]}/a.mp4"
        rows = "".join(f"{way}{address},x\n" for way in ("http://", "tcp://", "cache:http://"))
        dataset = plan(folder({"m.csv": "video,prompt\n" + rows}) / "m.csv")
        assert ["web address" in clip.reason for clip in dataset.clips] == [True] * 3
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_manifest_gives_entries_or_a_message(folder, layout):
    root = folder(LAYOUTS[layout])
    path = root / next(iter(LAYOUTS[layout]))
    sound = path.read_bytes()
    splinters = [b'"', b"\\", b"\n", b",", b"[]", b"{", b"null", b"\\ud800", b"\\u0000", b"x" * 300]
    for seed in range(int(os.environ.get("DAMAGED_FILES", 70))):
        random = np.random.default_rng(seed)
        at = random.integers(len(sound))
        splinter = splinters[random.integers(len(splinters))] if seed % 3 else random.bytes(1)
        path.write_bytes(sound[:at] + splinter + sound[at + random.choice([0, 1, 9, 999]) :])
        try:
            entries, _ = find_entries(path if path.parent == root else root)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert all(entry.caption or entry.missing or entry.uncaptioned for entry in entries)


@pytest.mark.parametrize("fps", ["30000/1001", "0", "23.976"])
def test_another_tools_note_of_a_videos_rate_is_ignored(folder, fps):
    root = folder({"metadata.csv": f"video;prompt;fps\nvideos/a.mp4;A ball.;{fps}\n"})
    assert found(root / "metadata.csv") == [("videos/a.mp4", "A ball.")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_text_gets_only_its_own_caption(tmp_path):
    first, second = os.fsdecode(b"\xc3\xa8\xb9"), os.fsdecode(b"\xc3\xa8\xba")
    for name in (f"{first}.mp4", f"{first}.txt", f"{second}.mp4"):
        (tmp_path / name).write_text("A cat.")
    assert found(tmp_path) == [(f"{first}.mp4", "A cat."), (f"{second}.mp4", "")]
