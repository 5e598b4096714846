import json

import pytest

from motiontune.data.layouts.entries import Entry
from motiontune.data.layouts.folders import find_entries
from motiontune.data.layouts.range_columns import RangeColumns
from motiontune.errors import InputError
from motiontune.files.tables import read_table


def manifest(folder, text, name="metadata.csv"):
    folder.mkdir(exist_ok=True)
    (folder / "a.mp4").touch()
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("column", ["group", "Episode", "episode_index", "episode_id", "take"])
def test_rows_of_one_take_share_a_group_however_its_number_was_saved(tmp_path, column):
    cells = ["0001", "1", "1.0", "10", "0", "", "NaN"]
    text = f"video,caption,{column}\n" + "".join(f"a.mp4,A ball.,{cell}\n" for cell in cells)
    groups = [entry.group for entry in find_entries(manifest(tmp_path, text))[0]]
    assert [groups.index(group) for group in groups] == [0, 0, 0, 3, 4, 5, 5]
    assert all(groups[:5]) and not groups[5]


def test_data_sets_in_two_folders_do_not_share_their_episodes(tmp_path):
    for name in ("arm", "hand"):
        manifest(tmp_path / name, "video,caption,episode\na.mp4,A ball.,1\n")
    assert len({entry.group for entry in find_entries(tmp_path)[0]}) == 2


def one_row(folder, **fields):
    """The entries of a JSON Lines manifest with one row."""
    row = json.dumps({"path": "a.mp4", **fields})
    return find_entries(manifest(folder, row, "metadata.jsonl"))[0]


@pytest.mark.parametrize(
    ("fields", "frames"),
    [
        ({"start_time": 0.5, "end_time": 1.3125}, range(8, 21)),
        ({"startTime": "0:00.5", "endTime": "00:00:01,3125"}, range(8, 21)),
        ({"Start Time (seconds)": 0.5, "Stop (s)": 1.3125}, range(8, 21)),
        ({"from_timestamp": 0.5, "to_timestamp": 1.3125}, range(8, 21)),
        ({"start_ms": 500, "end_ms": 1312}, range(8, 21)),
        ({"clip_start_sec": 0.5, "duration": 0.8125}, range(8, 21)),
        ({"start_frame": 8, "end_frame": 21}, range(8, 21)),
        ({"frame_start": 8.0, "frame_end": -1}, range(8, 25)),
        ({"start_frame_idx": 8, "num_frames": 13, "duration": 99}, range(8, 21)),
        ({"start_frame": 8, "end": 1.3125}, range(8, 21)),
        ({"start_frame": 8, "end_frame": 1e30}, range(8, 25)),
        ({"cut": [8, 21], "num_frames": 13}, range(8, 21)),
        ({"start": 0.5, "end": 1.3125, "start_frame": 15, "end_frame": 39}, range(8, 21)),
        ({"start": float("nan"), "end": float("inf"), "end_frame": 13}, range(13)),
        ({"duration": 0.5, "num_frames": 9}, range(25)),
    ],
    ids=str,
)
def test_a_caption_trains_on_the_frames_of_its_range(add_clip, plan, capsys, fields, frames):
    one_row(add_clip("a.mp4", shots=(25,)).parent, caption="It slides.", **fields)
    [clip] = plan().clips
    assert [window.frames for window in clip.windows] == [len(frames)]
    assert clip.windows[0].indices == tuple(frames)
    assert "range" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [
        {"in_point": 1},
        {"timestamp": ["0:00:01", "0:00:02"]},
        {"start_index": 8},
        {"start_time": "2024-05-01T10:00:00"},
        {"end_frame": "frames/081.png"},
        {"cut": [[0, 9], [9, 18]]},
        {"action_config": [{"start_frame": 0, "end_frame": 9}]},
    ],
    ids=str,
)
def test_a_range_that_is_not_understood_is_named_once(tmp_path, capsys, fields):
    [entry] = one_row(tmp_path, caption="A ball.", gender=1, legend="2 balls", **fields)
    assert entry == Entry(tmp_path / "a.mp4", "A ball.")
    assert capsys.readouterr().err.count(f"cut no clip: {next(iter(fields))}.") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,start_frame\na.mp4,1.5", "line 2: the start_frame '1.5' is not a frame's number"),
        ("video,start_frame,end_frame\na.mp4,9,9", "line 2: correct its start_frame and end_frame"),
        ("video,start_time\na.mp4,1\na.mp4,soon", "line 3: the start_time 'soon'"),
        ("video,caption,Caption\na.mp4,one,two", "two columns named 'caption'"),
    ],
)
def test_a_cell_that_cannot_be_meant_is_refused_by_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        find_entries(manifest(tmp_path, text))


@pytest.mark.parametrize("cell", ["50%", "١٢٫٥", "５"])
def test_a_number_in_another_format_is_refused_rather_than_left_unused(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 2: the start_time .* Write it like 12\.5"):
        find_entries(manifest(tmp_path, f"video,caption,start_time\na.mp4,A ball.,{cell}\n"))


def test_a_prefix_picks_one_of_a_rows_ranges(tmp_path):
    text = "source_start_frame,source_end_frame,target_start\n3,12,1.5"
    table = read_table(manifest(tmp_path, text), ["target_start"])
    source, target = (
        RangeColumns(table, prefix).limit(Entry(tmp_path), table.rows[0])
        for prefix in ("source_", "target_")
    )
    assert source == Entry(tmp_path, start_frame=3, end_frame=12)
    assert target == Entry(tmp_path, start=1.5)


def test_a_guessed_caption_column_is_named(tmp_path, capsys):
    [entry] = one_row(tmp_path, story="A ball rolls.", ratio="16:9", audio="a.wav", size={"w": 8})
    assert entry.caption == "A ball rolls."
    assert "taken from story, such as 'A ball rolls.'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [{"ratio": "16:9"}, {"size": "832x480"}, {"mask": "m/a.png"}, {"caption": float("nan")}],
    ids=str,
)
def test_what_is_not_words_is_never_a_caption(tmp_path, fields):
    [entry] = one_row(tmp_path, **fields)
    assert not entry.caption and "No caption" in entry.uncaptioned


def test_caption_files_win_over_a_guess(tmp_path):
    (tmp_path / "a.txt").write_text("A ball.")
    assert [entry.caption for entry in one_row(tmp_path, camera="wrist")] == ["A ball."]


def test_a_spreadsheets_list_of_captions_or_missing_value_is_not_trained_on_as_text(tmp_path):
    text = "path,cap\na.mp4,\"['One.', 'Two, too.']\"\na.mp4,NaN\na.mp4,[trigger] waves"
    captions = [entry.caption for entry in find_entries(manifest(tmp_path, text))[0]]
    assert captions == ["One.", "Two, too.", "", "[trigger] waves"]


def test_a_manifests_paths_may_start_from_a_folder_named_train(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/b.mp4").touch()
    (tmp_path / "metadata.csv").write_text("file_name,text\nb.mp4,A ball.")
    [entry], others = find_entries(tmp_path)
    assert (entry.path, entry.caption, others) == (tmp_path / "train/b.mp4", "A ball.", [])
