import shutil
import subprocess
from itertools import pairwise

import cv2
import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet

from motiontune.data.scans import scan_sources
from motiontune.data.split.copies import find_copies
from motiontune.files.cache import Cache
from motiontune.simulator.clips import draw_clip
from motiontune.video import Video, scan_video, write_video
from motiontune.video.fingerprint import Sketcher, fingerprint

FPS = 16


def texture(seed, size):
    coarse = np.random.default_rng(seed).integers(30, 225, (size[0] // 12, size[1] // 12, 3), "u1")
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)


def perform(take, seconds=3):
    """One room and one actor, who takes another path in each take."""
    frames = texture(0, (72, 128))[None].repeat(seconds * FPS, axis=0)
    stops = np.random.default_rng(take).uniform((4, 4), (44, 100), (2 * seconds + 1, 2))
    for time, frame in enumerate(frames):
        y, x = (round(np.interp(2 * time / FPS, range(len(stops)), axis)) for axis in stops.T)
        frame[y : y + 24, x : x + 24] = texture(1, (24, 24)) // 4
    return frames


def of_frames(frames, fps=FPS):
    sketcher = Sketcher()
    for frame in frames:
        sketcher.add(frame)
    return fingerprint(sketcher.finish(), np.arange(len(frames)) / fps, fps)


def of_file(path):
    scan = scan_video(path)
    return scan.fingerprint(range(scan.frames))


def groups(fingerprints):
    sets = DisjointSet(range(len(fingerprints)))
    for pair in find_copies(fingerprints):
        sets.merge(*pair)
    return sorted(sorted(group) for group in sets.subsets() if len(group) > 1)


@pytest.fixture(scope="module")
def takes():
    return [of_frames(perform(take)) for take in range(12)]


@pytest.fixture
def copy(tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    def run(frames, filters, fps=FPS):
        write_video(Video(frames, fps), tmp_path / "original.mp4")
        command = ["ffmpeg", "-v", "error", "-y", "-i", "original.mp4", "-vf", filters]
        subprocess.run([*command, "-crf", "30", "copy.mp4"], cwd=tmp_path, check=True)
        return of_file(tmp_path / "copy.mp4")

    return run


@pytest.mark.parametrize(
    "filters",
    [
        "scale=64:96",
        "pad=128:128:0:28",
        "pad=192:72:32:0:white",
        "eq=contrast=1.2:gamma=1.3:saturation=0",
        "crop=116:64",
        "crop=118:68:0:0",
        "hflip",
        "trim=0.7:2.3,setpts=PTS-STARTPTS",
        "fps=25",
        "drawbox=104:60:20:6:white:fill",
        "trim=0.3,setpts=PTS-STARTPTS,fps=12,crop=120:68,hflip,eq=gamma=0.8,pad=120:90:0:11",
    ],
)
def test_a_copy_is_joined_to_its_take_and_to_no_other_in_that_room(takes, copy, filters):
    assert find_copies([*takes, copy(perform(5), filters)]) == [(5, 12)]


def test_simulated_clips_stay_apart_but_meet_their_copies(copy):
    clips = [draw_clip(0, index, ["wander", "left"]).frames for index in range(24)]
    copies = [copy(clips[index], "null", fps=8) for index in (0, 1)]
    assert groups([*(of_frames(clip, 8) for clip in clips), *copies]) == [[0, 24], [1, 25]]


def test_a_trimmed_copy_meets_only_the_ranges_that_it_overlaps(copy, tmp_path):
    trimmed = copy(perform(0, seconds=12), "trim=4:8,setpts=PTS-STARTPTS")
    for _ in ("scanned", "cached"):
        (source,) = scan_sources([tmp_path / "original.mp4"], Cache(tmp_path / "cache")).values()
        ranges = [range(*ends) for ends in pairwise(range(0, 12 * FPS + 1, 3 * FPS))]
        assert groups([*map(source.scan.fingerprint, ranges), trimmed]) == [[1, 2, 4]]


def test_a_shared_fade_does_not_join_two_takes():
    light = np.linspace(0, 4, 3 * FPS).clip(max=1)[:, None, None, None]
    assert not find_copies([of_frames((perform(take) * light).astype("u1")) for take in range(4)])


def test_a_picture_meets_its_still_copy_but_no_other_pose_or_moving_clip(copy):
    frames = perform(0)
    still = copy(frames[:1].repeat(FPS, axis=0), "scale=96:54,eq=gamma=1.1")
    assert groups([of_frames(frames[:1]), of_frames(frames[20:21]), of_frames(frames), still]) == [
        [0, 3]
    ]


def test_blank_pictures_meet_only_their_equals_and_empty_ranges_meet_nothing():
    black, grey = (np.full((1, 16, 16), level, np.uint8) for level in (0, 128))
    assert find_copies([black, black[:0], grey, black[:0], black]) == [(0, 4)]
    assert find_copies([]) == []


def test_hundreds_of_copies_of_two_kinds_form_one_group(takes):
    noise = np.random.default_rng(0).integers(0, 2, (300, *takes[0].shape), np.uint8)
    cropped = of_frames(perform(0)[:, 4:-4, 6:-6])
    clips = [*(takes[0] + noise[:150]), *(cropped + noise[150:]), *takes[1:]]
    assert groups(clips) == [list(range(300))]
