"""A copy that is only easier to track is not better, though it passes the guards with a gain."""

import cv2
import numpy as np
import pytest

from motiontune import Video, compare, report, write_video
from motiontune.evaluation.comparison.table import read_scores, write_scores

FRAMES, SIDE = 13, 96
CUBIC = cv2.INTER_CUBIC


def drifting(index, jitter=0.0, sway=0.0):
    """Textured ground that drifts under a plain sky, with a box that bounces on it.

    Each frame is bent at random by `jitter` pixels, and by a smooth wave of `sway` pixels.
    """
    random = np.random.default_rng(index)
    texture = cv2.resize(random.uniform(0, 255, (24, 24, 3)), (128, 128), interpolation=CUBIC)
    texture[:64] = 128
    grid, speed = np.dstack(np.indices((SIDE, SIDE))[::-1]) + 4, random.uniform(0.5, 0.8, 2)
    frames = []
    for t in range(FRAMES):
        bend = cv2.resize(random.normal(0, 1, (8, 8, 2)), (SIDE, SIDE)) * jitter
        wave = sway * np.sin(grid[..., ::-1] / 6 + 0.7 * t)
        places = np.float32(grid + t * speed + bend + wave)
        frames.append(cv2.remap(np.float32(texture), places, None, cv2.INTER_LANCZOS4))
        left = 40 + abs(t % 6 - 3)
        frames[-1][24:40, left : left + 16] = texture[-16:, -16:]
    return np.clip(frames, 0, 255).astype(np.uint8)


def watermarked(frames):
    for frame in frames:
        cv2.putText(frame, "SAMPLE", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))
    return frames


def slowed(frames):
    return frames[(np.arange(FRAMES) / 1.08).astype(int)]


def slowed_under_scrolling_text(frames):
    """The frames are blended to slow them, and the text gives back the `motion`."""
    before, shares = np.divmod(np.arange(FRAMES) / 1.25, 1)
    frames = np.stack(
        [
            cv2.addWeighted(frames[t], 1 - share, frames[t + 1], share, 0)
            for t, share in zip(before.astype(int), shares, strict=True)
        ]
    )
    for t, frame in enumerate(frames):
        cv2.putText(frame, "NEWS", (4 + t, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    return frames


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flattery")
    sides = {
        "control": lambda index: drifting(index, jitter=0.2),
        "watermarked": lambda index: watermarked(drifting(index, jitter=0.2)),
        "slowed": lambda index: slowed(drifting(index, jitter=0.2)),
        "scrolling": lambda index: slowed_under_scrolling_text(drifting(index, jitter=0.2)),
        "steadier": drifting,
    }
    for name, draw in sides.items():
        for index in range(8):
            write_video(Video(draw(index), 24), folder / name / "ab"[index % 2] / f"{index}.mp4")
    return compare(*(folder / name for name in sides), out=folder / "out", metrics="klt")


@pytest.mark.parametrize("name", ["watermarked", "slowed", "scrolling"])
def test_a_watermark_or_slowing_lowers_the_error_but_is_not_better(results, name):
    effects = {effect.metric: effect for effect in results.effects if effect.variant == name}
    assert effects["klt_cycle_error"].t_interval[1] < 0
    assert effects["motion"].guard_passes == effects["sharpness"].guard_passes == 1
    assert results.verdicts[name] == "inconclusive"
    assert [found.verdicts[name] for found in results.domains.values()] == ["inconclusive"] * 2


def test_a_video_that_does_not_warp_is_better(results):
    assert results.verdicts["steadier"] == "better"


def test_a_pan_that_does_not_sway_is_better(tmp_path):
    for name, sway in {"swaying": 0.4, "even": 0}.items():
        for index in range(8):
            write_video(Video(drifting(index, sway=sway), 24), tmp_path / name / f"{index}.mp4")
    results = compare(tmp_path / "swaying", tmp_path / "even", out=tmp_path / "out", metrics="klt")
    assert results.verdicts["even"] == "better"


def test_without_wobble_a_table_still_shows_that_slowing_is_no_gain(results, tmp_path):
    rows = read_scores(results.page.with_name("scores.csv")).rows()
    write_scores(tmp_path / "old.csv", [row for row in rows if row.metric != "wobble"])
    verdicts = report(tmp_path / "old.csv", control="control", out=tmp_path / "out").verdicts
    assert (verdicts["slowed"], verdicts["steadier"]) == ("inconclusive", "better")
