import pytest

from motiontune.data.layouts import find_entries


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
