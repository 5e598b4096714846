import numpy as np
import pytest

from motiontune.evaluation.metrics.world import prompted_motion
from motiontune.evaluation.scoring import score_files
from motiontune.simulator.actions import EXTRAS
from motiontune.simulator.clips import caption, draw_clip
from motiontune.simulator.motions import MOTIONS
from motiontune.video import Video, write_video


@pytest.fixture(scope="module")
def clip():
    return draw_clip(5, 0, ["right"], extras=["bar", "pan"])


@pytest.fixture
def scored(tmp_path):
    def score(frames, prompt=None):
        path = tmp_path / "video.mp4"
        write_video(Video(frames, 8), path)
        if prompt:
            path.with_suffix(".txt").write_text(prompt + "\n")
        return score_files([path], ["world"]).videos[path]

    return score


@pytest.mark.parametrize("extras", [(), EXTRAS])
def test_every_caption_gives_its_motion_back(extras):
    found = [prompted_motion(caption("red", name, extras)) for name in MOTIONS]
    assert found == [None if name == "wander" else name for name in MOTIONS]


def test_a_true_clip_follows_its_own_prompt_and_no_other(scored, clip):
    own = scored(clip.frames, clip.caption)
    assert own["world_following"] == 1
    assert own["world_permanence"] > 0.85
    other = scored(clip.frames, caption("red", "left"))
    assert other == {**own, "world_following": 0, "world_permanence": None, "world_bar": None}


def test_without_a_prompt_only_solidity_is_defined(scored, clip):
    values = scored(clip.frames)
    assert values.pop("world_solidity") > 0.7
    assert set(values.values()) == {None}


def test_a_block_that_comes_out_changed_is_not_permanent(scored, clip):
    recoloured, halved = clip.frames.copy(), clip.frames.copy()
    recoloured[9:] = np.roll(recoloured[9:], 1, axis=-1)
    halved[9:, round(clip.shot.centres()[-1, 1]) + 1 :] = 128
    for frames in (recoloured, halved):
        assert 0 < scored(frames, clip.caption)["world_permanence"] < 0.7


def test_a_bar_that_is_left_out_is_missed(scored, clip):
    area, bare = clip.shot.mask("bar").mean(), draw_clip(5, 0, ["right"], extras=["pan"])
    assert area / 3 < scored(clip.frames, clip.caption)["world_bar"] <= area
    assert scored(bare.frames, clip.caption)["world_bar"] == 0


def test_a_blank_video_scores_nothing_rather_than_being_left_out(scored, clip):
    assert set(scored(np.zeros_like(clip.frames), clip.caption).values()) == {0}
