import json
import shutil

import numpy as np
import pytest
from PIL import Image

from motiontune.data.cutting import choose_frames
from motiontune.data.windows import WindowRequest, read_windows
from motiontune.errors import InputError
from motiontune.files.outputs import claim_folder
from motiontune.geometry import Geometry
from motiontune.video import Scan, find_videos, read_video


def indices(clip):
    return [list(window.indices) for window in clip.windows]


@pytest.mark.parametrize(
    ("count", "asked", "used"),
    [(49, 49, 49), (49, None, 49), (48, None, 45), (8, None, 5), (90, None, 81)],
)
def test_a_window_has_as_many_frames_as_allowed(add_clip, plan, count, asked, used):
    add_clip("a.mp4", [count])
    (window,) = plan(frames=asked).usable[0].windows
    assert window.read().shape == (used, 32, 32, 3)
    assert set(np.diff(window.indices)) == {1}


def test_a_clip_too_short_after_resampling_is_told_what_fits(add_clip, plan):
    add_clip("a.mp4", [101], fps=24000 / 1001)
    assert plan(frames=101).clips[0].reason == (
        "Too short: it has 101 frames at 23.976 fps, which leave 68 at 16 fps, and 101 are needed. "
        "Use --frames 65, or a longer clip."
    )
    assert plan(frames=65).usable


def test_fast_clips_keep_their_speed_and_slow_ones_repeat_nothing(add_clip, plan):
    for fps in (10, 12.5, 30, 60, 15.98):
        add_clip(f"{fps}.mp4", [round(2 * fps)], fps=fps)
    dataset = plan()
    for clip in dataset.usable:
        (window,) = clip.windows
        assert np.diff(window.indices).min() >= 1
        assert window.fps == (16 if clip.fps > 15 else clip.fps)
        assert np.diff(window.indices).mean() / clip.fps == pytest.approx(1 / window.fps, rel=0.02)
        assert any("Odd frame rate" in note for note in clip.notes) == (clip.fps < 15)
    assert (len(dataset.usable), dataset.fps) == (5, 16)


def test_a_slow_set_is_learned_at_its_own_rate_but_a_slide_show_is_refused(add_clip, plan):
    add_clip("a.mp4", fps=10)
    add_clip("b.mp4", fps=1)
    dataset = plan()
    assert (dataset.fps, dataset.clips[0].notes) == (10, ())
    assert "Too slow" in dataset.clips[1].reason


def test_no_window_spans_a_cut_and_slivers_are_left_out(add_clip, plan):
    add_clip("a.mp4", [17, 6, 13])
    (clip,) = plan().usable
    assert indices(clip) == [list(range(17)), list(range(23, 36))]
    assert clip.notes[0].startswith("Cut at 1.06, 1.44 s")
    assert "at most 17 follow each other" in plan(frames=21).clips[0].reason


@pytest.mark.parametrize("fps", [4, 16])
def test_no_window_spans_a_gap(fps):
    times = np.delete(np.arange(200), range(90, 96)) / 30
    scan = Scan(32, 32, 30, times, cuts=np.array([], int), moved=np.ones(194, bool))
    windows, _ = choose_frames(scan, range(194), WindowRequest(Geometry(), fps, 9, None, (32, 32)))
    assert {(window[0] < 90, window[-1] < 90) for window in windows} == {
        (True, True),
        (False, False),
    }


def test_a_long_clip_gives_bounded_windows_from_end_to_end_in_one_decode(add_clip, opened, plan):
    frames = read_video(add_clip("a.mp4", [400])).frames
    windows = plan(frames=9).usable[0].windows
    assert (len(windows), windows[0].indices[0], windows[-1].indices[-1]) == (32, 0, 399)
    windows += plan(frames=101).usable[0].windows
    opened.clear()
    pixels = dict(read_windows(windows * 2))
    assert len(opened) == 1
    assert all(np.array_equal(pixels[window], frames[list(window.indices)]) for window in windows)


def test_start_and_end_select_frames_and_two_captions_share_pixels(add_clip, plan):
    path = add_clip("a.mp4", [40], caption=None)
    rows = "video,prompt,start,end\na.mp4,x,1,1.5625\na.mp4,y,1,1.5625\na.mp4,z,30,40"
    path.with_name("metadata.csv").write_text(rows)
    first, second, late = plan().clips
    assert indices(first) == [list(range(16, 25))]
    assert first.windows == second.windows and second.notes == ()
    assert "No frame lies between" in late.reason


def test_pictures_are_single_frames_and_folders_play_at_the_given_rate(add_clip, plan, tmp_path):
    frames = read_video(add_clip("a.mp4", [18])).frames
    (tmp_path / "f").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"f/{index}.png")
    (tmp_path / "m.csv").write_text("path,text,fps\nf/3.png,x\nf,x\nf,y,16")
    picture, folder, fast = plan("m.csv", frames=9, fps=8).usable
    assert np.array_equal(picture.windows[0].read(), frames[3:4]) and not picture.notes
    assert indices(folder) == [list(range(9)), list(range(9, 18))]
    assert np.array_equal(fast.windows[0].read(), frames[::2])


def test_still_and_duplicate_clips_train_and_are_named(add_clip, plan):
    add_clip("toys/deep/a.mp4")
    add_clip("toys/z.mp4")
    add_clip("b.mp4", speed=0)
    still, original, copy = plan().usable
    assert (still.domain, original.domain, original.notes) == ("", "toys", ())
    assert still.notes[0].startswith("Still")
    assert copy.notes[0].startswith("Duplicate of toys/deep/a.mp4")


def test_only_changed_content_is_scanned_again_or_gets_a_new_key(add_clip, opened, plan):
    kept = add_clip("a.mp4")
    add_clip("b.mp4", seed=1)
    before = [json.dumps(clip.windows[0].key) for clip in plan().usable]
    shutil.move(kept, kept.with_name("a2.mp4"))
    kept.with_name("a2.txt").write_text("another caption")
    add_clip("b.mp4", seed=2)
    opened.clear()
    after = [json.dumps(clip.windows[0].key) for clip in plan().usable]
    assert len(opened) == 1
    assert after[0] == before[0] and after[1] != before[1]


def test_an_unreadable_clip_among_good_ones_is_named(add_clip, plan):
    add_clip("a.mp4")
    add_clip("b.mp4").write_bytes(b"junk")
    dataset = plan()
    assert [clip.name for clip in dataset.require_usable()] == ["a.mp4"]
    assert "b.mp4: Not used." in dataset.remarks()[0] and "unreadable" in dataset.remarks()[0]


def test_with_nothing_usable_the_error_says_what_was_seen(add_clip, plan):
    add_clip("short.mp4", [3])
    add_clip("mute.mp4", caption=None).with_name("videos.zip").touch()
    with pytest.raises(
        InputError, match=r"(?s)mute\.mp4.*No caption.*short\.mp4.*Too short.*videos\.zip"
    ):
        plan().require_usable()
    with pytest.raises(InputError, match="no folder or manifest"):
        plan("elsewhere")


def test_what_the_model_cannot_take_is_refused_before_any_file_is_read(plan):
    with pytest.raises(InputError, match="77 or 81"):
        plan("elsewhere", frames=80)


def test_a_folders_default_caption_serves_only_clips_that_have_none_of_their_own(add_clip, plan):
    folder = add_clip("own.mp4", caption="its own").parent
    for seed, name in enumerate(["bare", "misnamed", "rich", "below/bare"], start=1):
        add_clip(f"{name}.mp4", caption=None, seed=seed)
    (folder / "misnamed.txt.txt").write_text("its own")
    (folder / "rich.txt").write_text(r"{\rtf1\ansi its own}")
    (folder / "default.txt").write_text("a wave")
    clips = {clip.name: clip for clip in plan().clips}
    assert {name: clip.caption for name, clip in clips.items() if clip.usable} == {
        "bare.mp4": "a wave",
        "own.mp4": "its own",
    }
    assert "Save misnamed.txt.txt as plain text, named misnamed.txt" in clips["misnamed.mp4"].reason
    assert "rich text" in clips["rich.mp4"].reason
    assert "default.txt" in clips["below/bare.mp4"].reason

    add_clip("default.mp4", caption="a wave", seed=9)
    assert [clip.name for clip in plan().usable] == ["default.mp4", "own.mp4"]


def test_a_comparisons_videos_among_the_clips_are_not_trained_on(add_clip, plan):
    folder = add_clip("real.mp4").parent
    with claim_folder(folder / "verdict", "comparison"):
        add_clip("verdict/videos/base/0001.mp4", seed=1)
    assert [clip.name for clip in plan().clips] == ["real.mp4"]
    assert find_videos(folder) == [folder / "real.mp4"]
    assert len(find_videos(folder / "verdict")) == 1  # Its own folder can still be scored.
