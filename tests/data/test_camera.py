from dataclasses import replace

import numpy as np
import pytest
import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.batches import FixedSamples
from motiontune.data.camera.moves import Move
from motiontune.data.camera.steadying import steadied
from motiontune.data.examples import Examples
from motiontune.data.windows import map_windows
from motiontune.files.cache import Cache
from motiontune.perception.camera.reading import CameraReading
from motiontune.randomness import rng
from motiontune.simulator.actions import draw_action
from motiontune.simulator.cameras import CAMERA_MOVES, CameraPath, draw_drift, draw_shake
from motiontune.simulator.lessons import LOOK
from motiontune.simulator.shots import Shot
from motiontune.training.runs.record import WindowRecord
from motiontune.video import Video, write_video

PAN, ZOOM = (CAMERA_MOVES[name].poses for name in ("pan-right", "zoom-in"))
DRIFT, SHAKE = (draw(rng(0, "hand")).poses for draw in (draw_drift, draw_shake))


@pytest.fixture
def film(tmp_path, plan):
    """Film a block in the world for each (motion, camera poses), and plan the clips."""

    def make(*scenes, caption="a block"):
        for index, (motion, poses) in enumerate(scenes):
            action = draw_action(motion, rng(index, "action"), ())
            shot = Shot(replace(action, camera=CameraPath(poses)))
            path = tmp_path / "clips" / f"{index}.mp4"
            write_video(Video(shot.render(LOOK), 8), path)
            path.with_suffix(".txt").write_text(caption)
        return plan(size=(64, 64), fps=8).usable

    return make


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def verdicts(clips, cache, mode="auto"):
    windows = [clip.middle_window for clip in steadied(clips, cache, mode)[0]]
    return ["steadied" if w.is_steadied else "kept" if w.camera_moves else "left" for w in windows]


@pytest.mark.parametrize(
    ("motion", "poses", "verdict"),
    [
        ("bounce", DRIFT, "steadied"),
        ("bounce", SHAKE, "steadied"),
        ("right", PAN * 0.45, "steadied"),
        ("still", SHAKE, "steadied"),
        ("still", PAN * 0.45, "kept"),
        ("still", ZOOM + SHAKE, "kept"),
        ("bounce", PAN, "kept"),
    ],
)
def test_one_clip_is_enough_to_tell_a_hand_from_a_move(film, cache, motion, poses, verdict):
    assert verdicts(film((motion, poses)), cache) == [verdict]


def test_a_small_move_is_kept_if_other_takes_repeat_it(film, cache):
    first, second, other_way = film(*[("bounce", PAN * size) for size in (0.45, 0.35, -0.45)])
    assert verdicts([first, second], cache) == ["kept"] * 2
    assert verdicts([first, other_way], cache) == ["steadied"] * 2
    assert verdicts([first, replace(second, take=first.take)], cache) == ["steadied"] * 2


def test_a_caption_keeps_a_small_move_only_if_it_gives_the_true_direction(film, cache):
    [clip] = film(("bounce", PAN * 0.45))
    found = [
        verdicts([replace(clip, caption=f"a block bounces as the camera {words}")], cache)[0]
        for words in ("pans right", "pans left", "pans", "zooms in")
    ]
    assert found == ["kept", "steadied", "steadied", "steadied"]


@pytest.mark.parametrize(
    ("caption", "zoom", "shift", "named"),
    [
        ("Panning slowly to the left, we see a dog", 0, (8, 0), True),
        ("the camera tilts upwards", 0, (0, 8), True),
        ("a dolly-in on her face", 0.1, (0, 0), True),
        ("the camera pulls back", -0.1, (0, 0), True),
        ("the camera zooms out", 0.1, (0, 0), False),
        ("a panda left of a tree moves left", 0, (8, 0), False),
        ("he tilts up the box", 0, (0, -8), False),
    ],
)
def test_captions_name_a_direction_in_many_wordings(caption, zoom, shift, named):
    x, y = np.array(shift) - 31.5 * zoom
    poses = np.linspace(np.eye(3), [[1 + zoom, 0, x], [0, 1 + zoom, y], [0, 0, 1]], 9)
    assert Move(CameraReading(poses, True), (64, 64)).is_named_in(caption) == named


def test_the_mode_overrides_the_decision_and_notes_name_the_flag(film, cache):
    clips = film(("bounce", PAN * 0), ("bounce", DRIFT), ("still", ZOOM))
    assert verdicts(clips, cache, "keep") == ["left", "kept", "kept"]
    assert verdicts(clips, cache, "steady") == ["left", "steadied", "steadied"]
    (fixed, *_), (shaky, kept) = steadied(clips, cache)
    assert fixed == clips[0]
    assert shaky.startswith("Steadied 1 clip (1.mp4)") and "--camera keep" in shaky
    assert "1 clip (2.mp4)" in kept and "--camera steady" in kept


def test_a_clip_with_no_background_is_left_alone_and_named(tmp_path, plan, cache):
    frames = np.full((9, 64, 64, 3), 120, np.uint8)
    for t in range(9):
        frames[t, 20:36, 10 + 3 * t : 26 + 3 * t] = 250
    write_video(Video(frames, 16), tmp_path / "clips" / "wall.mp4")
    (tmp_path / "clips" / "wall.txt").write_text("a square")
    clips = plan(size=(64, 64)).usable
    for _ in ("tracked", "cached"):
        same, [note] = steadied(clips, cache, "steady")
        assert same == clips
        assert "Could not follow the camera in 1 clip (wall.mp4)" in note


def test_every_reader_sees_the_same_steadied_pixels_under_a_new_key(film, cache, tmp_path, opened):
    [clip] = film(("still", SHAKE))
    before, after = clip.middle_window, steadied([clip], cache)[0][0].middle_window
    pixels = after.read()
    assert pixels.std(0).mean() < 1.5 < 5 < before.read().std(0).mean()
    assert np.array_equal(next(map_windows(lambda _, frames: frames, [after])), pixels)
    assert np.array_equal(replace(after, indices=(9, 2, 2)).read(), pixels[[9, 2, 2]])
    assert after.key != before.key and after.identity == before.identity
    assert WindowRecord.of(after, tmp_path) == WindowRecord.of(before, tmp_path)

    opened.clear()
    assert steadied([clip], cache)[0][0].middle_window.key == after.key
    assert not opened


def test_a_kept_move_has_its_pixels_untouched(film, cache):
    [clip] = film(("still", PAN))
    before, after = clip.middle_window, steadied([clip], cache)[0][0].middle_window
    assert after.key == before.key and np.array_equal(after.read(), before.read())
    shifts = -0.96 * PAN[:, :2]  # The floor is a little farther away than the block's top.
    assert after.camera.poses[:, :2, 2] == pytest.approx(shifts, abs=0.3)


def test_a_batch_says_which_cameras_move_on_purpose(film, cache):
    clips = steadied(film(("bounce", PAN * 0), ("bounce", DRIFT), ("still", PAN)), cache)[0]
    examples = Examples(Pipeline(open_pretrained("builtin"), torch.device("cpu")), cache)
    [(_, batch)] = FixedSamples(clips, examples, 3).batches([0.5])
    assert batch.labels["camera_moves"].tolist() == [False, False, True]
