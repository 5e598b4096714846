import numpy as np

from motiontune.simulator.clips import caption, draw_clip, draw_pair, instruction
from motiontune.simulator.measures import read_block
from motiontune.simulator.motions import MOTIONS


def test_a_clip_depends_on_its_seed_and_index_alone():
    clip = draw_clip(3, 5).frames
    assert clip.shape == (17, 64, 64, 3) and clip.dtype == np.uint8
    assert np.array_equal(clip, draw_clip(3, 5).frames)
    assert not np.array_equal(clip, draw_clip(4, 5).frames)


def test_appearance_is_drawn_apart_from_the_action():
    assert draw_clip(0, 2, ["left"]).appearance == draw_clip(0, 2, ["circle"]).appearance


def test_captions_and_instructions_read_as_english():
    assert (
        caption("red", "left", ["pusher", "bar"])
        == "a red block slides left under a bar, pushed by a puck"
    )
    assert instruction("out-and-back") == "make the block slide right and come back"
    assert instruction("still", "blue") == "make the block blue and stay still"


def test_motions_differ_in_their_words_not_only_in_their_order():
    assert len({frozenset(caption("red", name).split()) for name in MOTIONS}) == len(MOTIONS)


def test_a_target_has_the_look_of_its_source_and_the_action_of_its_demonstration():
    for index in range(4):
        pair = draw_pair(0, index)
        source, demo, target = (read_block(c.frames) for c in (pair.source, pair.demo, pair.target))
        assert target.colour == source.colour != demo.colour
        assert target.motion == demo.motion != source.motion
        assert pair.instruction.endswith(target.motion)
        np.testing.assert_allclose(target.path, demo.path, atol=0.6)
        floor = pair.source.shot.mask("floor") & pair.target.shot.mask("floor")
        assert (pair.source.frames == pair.target.frames)[floor].mean() > 0.9
