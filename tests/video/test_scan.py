from concurrent.futures import CancelledError
from fractions import Fraction
from threading import Event

import numpy as np
import pytest

from motiontune.data.resampling import resample
from motiontune.simulator.clips import draw_clip
from motiontune.video import scan_video


@pytest.mark.parametrize("fps", [Fraction(25, 2), Fraction(24000, 1001), 60, 240])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_frames_are_counted_and_the_rate_is_exact(encode, pan, name, fps):
    scan = scan_video(encode(pan(31), name, fps=fps))
    assert (scan.frames, scan.size) == (31, (48, 64))
    assert scan.fps == pytest.approx(float(fps))
    assert scan.times == pytest.approx(np.arange(31) / float(fps), abs=1e-3)
    assert not scan.cuts.size and not scan.gaps.size and not scan.is_still(range(scan.frames))


def test_times_start_at_the_first_frame_and_show_a_gap(encode, pan):
    times = [0, 40, 80, 160, 200, 700, 740, 780]
    scan = scan_video(encode(pan(8), fps=120, times=[10_000 + time for time in times]))
    assert scan.times * 1000 == pytest.approx(times)
    assert (scan.fps, scan.gaps.tolist()) == (25, [5])


def test_cuts_are_found_even_when_close_together(encode, pan):
    shots = [pan(count, speed=2, seed=seed) for seed, count in enumerate([1, 10, 3, 10])]
    assert scan_video(encode(np.concatenate(shots))).cuts.tolist() == [1, 11, 14]


@pytest.mark.parametrize("kind", ["fast pan", "sudden pan", "noise", "fade", "held frames"])
def test_motion_is_not_a_cut(encode, pan, kind):
    frames = {
        "fast pan": pan(20, speed=10),
        "sudden pan": pan(20, speed=3)[[0] * 8 + [1] + [2] * 8],
        "noise": np.random.default_rng(0).integers(0, 256, (12, 48, 64, 3), np.uint8),
        "fade": (pan(12) * np.linspace(1, 0, 12)[:, None, None, None]).astype(np.uint8),
        "held frames": pan(8, speed=9).repeat(3, axis=0),
    }[kind]
    assert not scan_video(encode(frames)).cuts.size


@pytest.mark.parametrize("transition", ["fade", "fadeblack", "fadewhite"])
@pytest.mark.parametrize("frames", [4, 16])
def test_a_dissolve_is_a_cut(encode, ffmpeg, tmp_path, transition, frames):
    shots = [draw_clip(0, index).frames.repeat(3, axis=0) for index in (1, 2)]
    first, second = (encode(shot, f"{index}.mp4", fps=16) for index, shot in enumerate(shots))
    mix = f"xfade={transition}:offset=1.5:duration={frames / 16}"
    ffmpeg("-i", first, "-i", second, "-filter_complex", mix, tmp_path / "joined.mp4")
    cuts = scan_video(tmp_path / "joined.mp4").cuts
    start, end = 24, 24 + frames
    assert start - 4 <= cuts[0] <= start + 2 and end - 2 <= cuts[-1] <= end + 4
    assert np.diff(cuts).max() < 5  # No window fits inside it.


def test_fades_at_the_ends_and_a_change_of_light_are_no_cuts(encode, pan):
    light = np.interp(np.arange(60), [0, 12, 24, 30, 36, 47, 59], [0, 1, 1, 0.4, 1, 1, 0])
    frames = (pan(1) * light[:, None, None, None]).astype(np.uint8)
    assert not scan_video(encode(frames)).cuts.size


@pytest.mark.parametrize("speed", [1, 2, 3, 5])
def test_an_object_that_crosses_a_plain_background_twice_is_no_cut(encode, speed):
    frames = np.zeros((100 // speed, 64, 128, 3), np.uint8)
    for time, frame in enumerate(frames):
        frame[20:32, 8 + time * speed : 20 + time * speed] = 255
    frames = np.concatenate([frames, frames[::-1]])[:, :, 32:96]
    assert not scan_video(encode(frames)).cuts.size


def test_simulated_camera_motion_is_not_a_cut_but_a_change_of_clip_is(encode):
    clips = [draw_clip(0, index, extras=["pan"]).frames for index in range(6)]
    starts = np.cumsum([len(clip) for clip in clips])[:-1]
    assert scan_video(encode(np.concatenate(clips), fps=8)).cuts.tolist() == starts.tolist()


def test_noise_is_still_but_a_small_slow_object_is_not(encode, pan):
    frames = pan(1, (192, 256)).repeat(20, axis=0)
    frames += np.random.default_rng(0).integers(0, 8, frames.shape, np.uint8)
    assert scan_video(encode(frames, options={})).is_still(range(20))
    for time, frame in enumerate(frames):
        frame[90:98, 100 + time // 2 : 108 + time // 2] = 255
    assert not scan_video(encode(frames, options={})).is_still(range(20))


def test_a_scan_can_be_abandoned(encode, pan):
    stop = Event()
    stop.set()
    with pytest.raises(CancelledError):
        scan_video(encode(pan()), stop)


@pytest.mark.parametrize("fps", [15, 16, 24, 30])
def test_a_gif_keeps_its_rate_though_its_times_are_hundredths(ffmpeg, tmp_path, fps):
    ffmpeg("-f", "lavfi", "-i", f"testsrc=s=64x48:r={fps}", "-frames:v", 81, tmp_path / "a.gif")
    scan = scan_video(tmp_path / "a.gif")
    assert scan.fps == pytest.approx(fps, rel=0.005)
    assert resample(scan.times.tolist(), range(81), scan.fps) == [list(range(81))]


def test_animation_that_holds_each_drawing_is_cut_only_between_shots(encode, pan):
    ripples = np.random.default_rng(0).integers(-25, 25, (12, 12, 16, 3)).repeat(4, 1).repeat(4, 2)
    scenes = np.concatenate([pan(1, seed=seed).repeat(6, axis=0) for seed in (1, 2)])
    drawings = (scenes + ripples).clip(0, 255).astype(np.uint8)
    assert scan_video(encode(drawings.repeat(4, axis=0))).cuts.tolist() == [24]
