import json

import numpy as np
import pytest

from motiontune import InputError, read_video
from motiontune.simulator.clips import caption
from motiontune.simulator.measures import read_block
from motiontune.workflows.world import world


def test_each_file_shows_what_its_caption_and_tracks_say(tmp_path):
    assert world(out=tmp_path, clips=2, motions=["circle", "curve-left"]).clips == 2
    for path, motion in zip(sorted(tmp_path.glob("*.mp4")), ["circle", "curve-left"], strict=True):
        video = read_video(path)
        reading = read_block(video.frames)
        assert (video.frames.shape, video.fps, reading.motion) == ((17, 64, 64, 3), 8, motion)
        assert path.with_suffix(".txt").read_text().startswith(caption(reading.colour, motion))

        with np.load(path.with_suffix(".npz")) as truth:
            tracks, visible, block = truth["tracks"], truth["visible"], truth["block"]
        assert tracks.shape == (17, 256, 2) and visible.shape == (17, 256)
        nearest = np.linalg.norm(tracks[0] - reading.path[0], axis=1).argmin()
        followed = tracks[:, nearest] - tracks[0, nearest]
        np.testing.assert_allclose(followed, reading.path - reading.path[0], atol=1.2)
        x, y = tracks[:, nearest].round().astype(int).T
        assert block[np.arange(17), y, x].all()


def test_pairs_are_listed_with_relative_paths(tmp_path):
    assert world(out=tmp_path, pairs=2).clips == 0
    lines = [json.loads(line) for line in (tmp_path / "pairs.jsonl").read_text().splitlines()]
    assert len(lines) == 2
    for line in lines:
        source, target, demo = (
            read_block(read_video(tmp_path / line[role]).frames)
            for role in ("source", "target", "demo")
        )
        assert (target.colour, target.motion) == (source.colour, demo.motion)
        assert line["instruction"] == f"make the block slide {target.motion}"


def test_a_world_can_grow_but_is_never_mixed_with_another(tmp_path):
    world(out=tmp_path, clips=1)
    first = (tmp_path / "00000.mp4").read_bytes()
    world(out=tmp_path, clips=2)
    for change in {"clips": 1}, {"clips": 2, "seed": 1}, {"clips": 2, "motions": ["up"]}:
        with pytest.raises(InputError, match="new or empty folder"):
            world(out=tmp_path, **change)
    assert (tmp_path / "00000.mp4").read_bytes() == first


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "00000.mp4").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        world(out=tmp_path, clips=1)
    assert (tmp_path / "00000.mp4").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clips": 0}, "1 to 100,000"),
        ({"clips": 3, "pairs": -1}, "1 to 100,000"),
        ({"clips": 10**9}, "1 to 100,000"),
        ({"seed": -1}, "0 or more"),
        ({"motions": ["circel"]}, "Did you mean 'circle'"),
        ({"size": "8x8"}, "16 to 1024"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        world(out=tmp_path / "world", **options)
    assert not (tmp_path / "world").exists()
