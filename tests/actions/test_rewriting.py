import numpy as np

from motiontune.actions.rewriting import rewrite
from motiontune.simulator.clips import draw_pair
from motiontune.simulator.motions import TRAINED


def test_the_template_gives_the_targets_own_caption():
    for index in range(0, len(TRAINED), 3):
        pair = draw_pair(5, index, TRAINED)
        assert rewrite(pair.source.frames, pair.instruction, None) == pair.target.caption


def test_a_puck_is_named_only_where_the_world_could_have_one():
    source = draw_pair(5, 0).source
    prompt = rewrite(source.frames, "stay still", None)
    assert prompt == f"a {source.appearance.colour} block stays still"


def test_what_the_template_cannot_say_is_left_as_it_is():
    frames = draw_pair(5, 0).source.frames
    assert rewrite(frames, "Make it {dance}", None) == "Make it {dance}"
    assert rewrite(np.zeros_like(frames), "go left", None) == "go left"
